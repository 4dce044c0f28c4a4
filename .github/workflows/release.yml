name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.100 --profile minimal
          cargo +1.100 build --locked --release
          test "$(target/release/th --version)" = "th ${GITHUB_REF_NAME#v}"
      - run: images/package target/release/th dist
      - run: sudo dpkg --install dist/*.deb
      - name: Try the installed package
        uses: ./
        with:
          th: /usr/bin/th
          run: sha256sum --check SHA256SUMS
          working-directory: dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          cat ./*/SHA256SUMS > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes \
            SHA256SUMS ./*/*.tar.gz ./*/*.deb ./*/*.whl
