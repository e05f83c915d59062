# Which runner takes a job. The first match wins, and your own rules come before these.
version: 1
runners:
  - {repository: ROCm/flash-attention, vendor: rocm, labels: [linux-mi300-gpu-1], engine: docker}

  - {repository: pytorch/pytorch-integration-testing, arch: sm_100, labels: [linux.dgx.b200.8], engine: docker}

  - {repository: pytorch/*, arch: sm_80, labels: [linux.aws.a100], engine: docker}
  - {repository: pytorch/*, arch: sm_90, labels: [linux.aws.h100], engine: docker}
  - {repository: pytorch/*, arch: sm_100, labels: [linux.dgx.b200], engine: docker}
  - {repository: pytorch/*, role: build, labels: [linux.12xlarge.memory]}

  - {repository: "*", labels: [ubuntu-latest], engine: host, device: emulate, forks: true}
  - {repository: "*", role: build, labels: [ubuntu-latest]}
