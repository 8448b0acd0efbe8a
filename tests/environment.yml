# What checks Cairn from outside. It is 3 GB, so `make run` leaves it out; `make test` and
# `make lint` install it into .env/check.
name: cairn-check
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytest=9.0.3
  - pytest-xdist=3.8.0
  - openai=2.29.0
  - scipy=1.18.1
  - jsonschema=4.26.0
  - jinja2=3.1.6
  - transformers=5.17.0
  - pytorch-cpu=2.13.0
  - clang-tools=22.1.0
  - clang-22=22.1.0 # For the sanitizer builds, and the built-in headers that clang-tidy needs.
  - compiler-rt22=22.1.0
  - lld=22.1.0
  - llvm-tools-22=22.1.0 # Puts names to a sanitizer's addresses.
  - ruff=0.15.9
  - mypy=1.20.0
  - mesa-lavapipe=26.2.3 # A Vulkan driver that needs no GPU.
  - playwright-python=1.58.0
  - playwright=1.58.2 # Its driver. The browser is the system's; see .ci/install-system-packages.
  - markdown-it-py=4.2.0
  - typescript=5.9.3
  - prettier=3.8.1
  - zsh=5.9 # It and fish try the completion scripts.
  - fish=4.6.0
  - pip
  - pip:
      - prometheus-client==0.27.0
      - anthropic==2.25.0
      - sglang-router==0.3.2
      - typesafe-sdk==0.7.6
      - backports.zstd==1.9.0 # With it, the SDK compresses requests as on Python 3.14.
