# Which runner takes a job. The first match wins, and your own rules come before these.
version: 1
runners:
  - {repository: ROCm/flash-attention, vendor: rocm, labels: [linux-mi300-gpu-1], engine: docker, autoscaled: true}

  - {repository: pytorch/pytorch-integration-testing, arch: sm_100, labels: [linux.dgx.b200.8], engine: docker}

  # Kubernetes pods, with no Docker and no Python. The labels are those of pytorch/pytorch's .github/arc.yaml.
  - {repository: pytorch/*, arch: sm_80, labels: [mt-l-x86iavx512-11-125-a100], engine: job-container, autoscaled: true}
  - {repository: pytorch/*, arch: sm_90, labels: [mt-l-x86iamx-22-225-h100], engine: job-container, autoscaled: true}
  - {repository: pytorch/*, arch: sm_100, labels: [mt-l-x86iamx-22-225-b200], engine: job-container, autoscaled: true}
  - {repository: pytorch/*, role: build, labels: [mt-l-x86iavx512-48-384], engine: job-container, autoscaled: true}
  - {repository: pytorch/*, role: build, labels: [linux.12xlarge.memory], autoscaled: true}  # a pod cannot build an image

  - {repository: "*", labels: [ubuntu-latest], engine: host, device: emulate, forks: true}
  - {repository: "*", role: build, labels: [ubuntu-latest]}
