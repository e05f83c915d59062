#!/bin/sh
# Removes every distribution that provides `import triton` from the environment of the Python $1.
set -eu
python=$1
names="triton pytorch-triton pytorch-triton-rocm triton-rocm amd-triton"

if "$python" -m pip --version >/dev/null 2>&1; then
    # shellcheck disable=SC2086  # one word per name
    PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore "$python" -m pip uninstall --yes $names ||
        echo "pip could not remove all of them; removing their files"
fi

# pip leaves behind what has no record of its files, and a leftover folder is still importable.
"$python" -c 'import site; print("\n".join(site.getsitepackages()))' | while read -r site; do
    rm -rf "${site:?}/triton"
    for name in $(echo "$names" | tr - _); do
        rm -rf "$site/$name"-[0-9]*.dist-info "$site/$name"-[0-9]*.egg-info "$site/__editable__.$name"-[0-9]*.pth
    done
done
