# The build context is the top of the checkout. docs/images.md describes the targets and arguments.
ARG BASE=debian:bookworm-slim
ARG RUST=rust:1.100-slim-bookworm
ARG MAMBA=mambaorg/micromamba:2.9.0

FROM ${RUST} AS build
WORKDIR /source
COPY . .
# A file in the build context to take in place of compiling.
ARG BINARY=
ARG PROFILE=release
RUN if [ -n "$BINARY" ]; then install -D "$BINARY" /built/bin/th; \
    else cargo install --locked --path cli --profile "$PROFILE" --target-dir target --root /built; fi

# Each target adds `th` after its packages, so a new `th` does not install them again.
FROM ${BASE} AS system
# Debian's packages to add, such as the engines.
ARG PACKAGES=
RUN if [ -n "$PACKAGES" ]; then apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $PACKAGES \
    && rm -rf /var/lib/apt/lists/*; fi
# Any user may make the state folder, since a container often takes the id of its workspace's owner.
RUN useradd --uid 10001 --create-home truth && install -d -o truth -g truth /workspace && install -d -m 1777 /state
ENV TRUTH_HARNESS_CONTAINER=1 TRUTH_HARNESS_MAXIMA=maxima-sage XDG_STATE_HOME=/state
USER 10001:10001
WORKDIR /workspace

FROM system AS runtime
COPY --from=build /built/bin/th /usr/local/bin/th
CMD ["th", "doctor"]

FROM build AS verify
# Docker's legacy builder passes through here on its way to a later target, perhaps with no toolchain.
ARG BINARY=
RUN [ -n "$BINARY" ] || { apt-get update -qq && apt-get install -qq --no-install-recommends git \
    && useradd --uid 10001 --create-home truth; }
RUN [ -n "$BINARY" ] || { cargo test --locked --workspace --no-run && chown -R truth .; }
ENV TRUTH_HARNESS_CONTAINER=1 PATH=/built/bin:$PATH
USER 10001:10001
CMD ["sh", "-ec", "cargo test --frozen --workspace; th doctor; th run -- true; th verify --require-sandbox"]

# The engines' own versions are pinned. Debian's revisions are not, so its fixes arrive.
FROM system AS core
USER 0
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    'z3=4.8.12-*' 'cvc5=1.0.3-*' 'maxima-sage=5.45.1-*' 'python3-sympy=1.11.1-*' && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM core AS engine-smoke
COPY --from=build /built/bin/th /usr/local/bin/th
CMD ["th", "engines", "verify", "--require-docker-core"]

FROM ${MAMBA} AS lean
USER 0
RUN micromamba create -q -y -p /opt/lean -c conda-forge lean4=4.33.0

FROM system AS lean-proof
COPY --from=lean /opt/lean /opt/lean
COPY --from=build /built/bin/th /usr/local/bin/th
ENV TRUTH_HARNESS_LEAN=/opt/lean/bin/lean
CMD ["th", "engines", "verify", "--require-lean"]

FROM core AS sage
USER 0
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    'sagemath=9.5-*' && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM sage AS sage-math
COPY --from=build /built/bin/th /usr/local/bin/th
CMD ["th", "engines", "verify", "--require-sage"]

FROM sage AS all-engines
COPY --from=lean /opt/lean /opt/lean
COPY --from=build /built/bin/th /usr/local/bin/th
ENV TRUTH_HARNESS_LEAN=/opt/lean/bin/lean
CMD ["th", "engines", "verify", "--require-all-engines"]

FROM runtime
