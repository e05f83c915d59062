# What all of fa-ci's images share. The vendor's own file follows it. torch stays the base image's.
# `fa-ci build` supplies the arguments and `prefix/`: a Python environment, made in a container of the
# same base image, that adds the pinned Triton and the test tools to the base image's packages.
# The build needs no network, and keeps to what Docker's classic builder understands.
ARG BASE_IMAGE
FROM $BASE_IMAGE
USER root

ARG PYTHON=python
ARG TRITON=pinned
COPY remove-triton.sh /opt/fa-ci/
RUN if [ "$TRITON" = pinned ]; then sh /opt/fa-ci/remove-triton.sh "$PYTHON"; fi

# git and a C compiler, where the base image lacks them. The folder is empty otherwise.
COPY debs/ /opt/fa-ci/debs/
RUN set -- /opt/fa-ci/debs/*.deb && if [ -e "$1" ]; then DEBIAN_FRONTEND=noninteractive dpkg -i "$@"; fi

ARG PREFIX
COPY prefix/ $PREFIX/
ENV PATH=$PREFIX/env/bin:$PATH
