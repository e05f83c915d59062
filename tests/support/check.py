"""What the tests of check share."""

HEAD = "import torch, triton\nimport triton.language as tl\nfrom small_kernels import *\n"


def check(project, program, options, command="python program.py"):
    project.add("small_kernels.py").write({"program.py": HEAD + program})
    return project.fa_ci(f"check {options} --out {{out}} -- {command}")


def rows(done, *fields):
    return [tuple(kernel[field] for field in fields) for kernel in done.result["kernels"]]
