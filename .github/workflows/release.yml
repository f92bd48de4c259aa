name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/check.yml

  release:
    needs: check
    runs-on: macos-latest
    timeout-minutes: 60
    permissions:
      contents: write
    env:
      # With no identity, the release is signed ad hoc and each Mac signs its own service.
      IDENTITY: ${{ vars.SIGNING_IDENTITY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"

      - name: Import the Developer ID
        if: env.IDENTITY != ''
        env:
          CERTIFICATE: ${{ secrets.SIGNING_CERTIFICATE }}
          CERTIFICATE_PASSWORD: ${{ secrets.SIGNING_PASSWORD }}
        run: |
          keychain="$RUNNER_TEMP/release.keychain-db"
          password=$(uuidgen)
          base64 --decode <<<"$CERTIFICATE" >"$RUNNER_TEMP/identity.p12"
          security create-keychain -p "$password" "$keychain"
          security set-keychain-settings -t 3600 "$keychain"
          security unlock-keychain -p "$password" "$keychain"
          security import "$RUNNER_TEMP/identity.p12" -k "$keychain" -P "$CERTIFICATE_PASSWORD" -T /usr/bin/codesign
          security set-key-partition-list -S apple-tool:,apple: -s -k "$password" "$keychain" >/dev/null
          security list-keychains -d user -s "$keychain" login.keychain-db
          rm "$RUNNER_TEMP/identity.p12"

      - name: Build and sign
        run: scripts/release --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --sign "${IDENTITY:--}"

      - name: Run what will be published, under the hardened runtime
        run: |
          codesign --verify --strict dist/release/darwin-*/imsgc
          scripts/smoke "$PWD/dist/release/darwin-arm64/imsgc"

      - name: Notarise
        if: env.IDENTITY != ''
        env:
          NOTARY_KEY: ${{ secrets.NOTARY_KEY }}
          NOTARY_KEY_ID: ${{ secrets.NOTARY_KEY_ID }}
          NOTARY_ISSUER: ${{ secrets.NOTARY_ISSUER }}
        run: |
          printf '%s\n' "$NOTARY_KEY" >"$RUNNER_TEMP/notary.p8"
          (cd dist/release && zip -q "$RUNNER_TEMP/imsgc.zip" darwin-*/imsgc)
          xcrun notarytool submit "$RUNNER_TEMP/imsgc.zip" --wait --output-format json \
            --key "$RUNNER_TEMP/notary.p8" --key-id "$NOTARY_KEY_ID" --issuer "$NOTARY_ISSUER" >"$RUNNER_TEMP/verdict.json"
          cat "$RUNNER_TEMP/verdict.json"
          jq -e '.status == "Accepted"' "$RUNNER_TEMP/verdict.json"

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            dist/release/*.tar.gz dist/release/SHA256SUMS dist/release/imsgc.rb
