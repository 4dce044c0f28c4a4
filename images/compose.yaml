# Run from the folder that is to be the workspace. docs/images.md lists the services and variables.
x-build-arguments: &build-arguments
  BASE: ${TH_BASE_IMAGE:-debian:bookworm-slim}
  RUST: ${TH_RUST_IMAGE:-rust:1.100-slim-bookworm}
  MAMBA: ${TH_MAMBA_IMAGE:-mambaorg/micromamba:2.9.0}
  BINARY: ${TH_BINARY:-}

x-build: &build
  context: ..
  dockerfile: images/Dockerfile
  target: runtime
  args: *build-arguments

x-hardened: &hardened
  build: *build
  user: ${TH_USER:-10001:10001}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  pids_limit: 1024
  volumes:
    - ${PWD:?run from a shell that exports PWD}:/workspace
    # The key and the ledger, which no job may reach.
    - state:/state

x-offline: &offline
  <<: *hardened
  network_mode: none
  # With no network, Docker leaves the name that it makes up out of /etc/hosts.
  hostname: localhost

services:
  truth-harness:
    <<: *offline

  # For `docker compose run --rm -T mcp`, which hands the client the server's stdio.
  mcp:
    <<: *offline
    command: [th, mcp]
    stdin_open: true
    environment:
      TRUTH_HARNESS_ALLOW_CODE_RUN: ${TRUTH_HARNESS_ALLOW_CODE_RUN:-}

  engine-smoke:
    <<: *offline
    build: {<<: *build, target: engine-smoke}

  lean-proof:
    <<: *offline
    build: {<<: *build, target: lean-proof}

  sage-math:
    <<: *offline
    build: {<<: *build, target: sage-math}

  all-engines:
    <<: *offline
    build: {<<: *build, target: all-engines}

  # One run that stores the sandbox finding and the engines' evidence, and writes a reviewer's pack.
  professor-evidence: &professor-evidence
    <<: *offline
    build: {<<: *build, target: engine-smoke}
    environment:
      TH_SIGNING_KEY: ${TH_SIGNING_KEY:-}
    entrypoint:
      - sh
      - -ec
      - |
        th key
        th sandbox-status --write
        th engines verify --write "$$@"
        th claim check || echo "No claim is stored, or one is open. The pack says which."
        th workspace credibility-pack --require-sandbox "$$@"
      - professor-evidence
    command: [--require-docker-core]

  professor-evidence-all:
    <<: *professor-evidence
    build: {<<: *build, target: all-engines}
    command: [--require-all-engines]

  # It has a network, so it shows evidence and refuses to run checks. Its log has the link.
  web:
    <<: *hardened
    command: [th, web, --host, 0.0.0.0]
    init: true
    ports: ["127.0.0.1:${TH_WEB_PORT:-4180}:4180"]
    environment:
      TRUTH_HARNESS_WEB_ALLOW_NONLOCAL: "1"
      TH_WEB_TOKEN: ${TH_WEB_TOKEN:-}

volumes:
  state:
