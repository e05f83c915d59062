version: 1
x-variables: &variables {SWITCH: TRUE}
platforms:
  next: {extends: rocm7.2, archs: [gfx942], triton: 3.6.0, container: {shm_size: 4g, memory: 8G}}
packages:
  mine:
    source: {path: .}
    env: *variables
    job_memory: 512m
    flaky: allow
    timeouts: {test: 600}
    compile: python launch.py
    tests:
      unit: {run: pytest, timeout: 60}
    benches:
      times: {run: python bench.py, parser: json, repeat: 3}
runners:
  - {repository: acme/*, vendor: rocm, labels: [self-hosted, rocm], engine: docker}
matrices:
  pr: [{platform: [next, cpu], shards: 2}]
