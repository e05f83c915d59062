# NGC images constrain pip to their own Triton and numpy, which would undo the pin.
ENV PATH=$PATH:/usr/local/cuda/bin \
    PIP_CONSTRAINT=""
