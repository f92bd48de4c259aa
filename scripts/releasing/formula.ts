import { description, license, version } from "../../package.json";

/** Each platform, by Bun's name for it in its npm packages. */
export const PLATFORMS = {
  "darwin-arm64": "darwin-aarch64",
  "darwin-x64": "darwin-x64",
  "linux-arm64": "linux-aarch64",
  "linux-x64": "linux-x64",
};
export type Platform = keyof typeof PLATFORMS;

export function archiveName(platform: Platform): string {
  return `imsgc-${version}-${platform}.tar.gz`;
}

/** It goes into Ruby strings, so only plain characters pass. */
export function repositoryUrl(typed = ""): string {
  const url = typed.replace(/(\.git)?\/?$/, "");
  if (/^https:\/\/[\w.-]+(\/[\w.-]+){2}$/.test(url)) return url;
  throw new Error("Give the repository's address: --repository https://HOST/OWNER/NAME");
}

export function formula(repository: string, checksums: Record<Platform, string>): string {
  const download = (processor: string, platform: Platform): string => `    on_${processor} do
      url "${repository}/releases/download/v${version}/${archiveName(platform)}"
      sha256 "${checksums[platform]}"
    end`;
  return `class Imsgc < Formula
  desc ${JSON.stringify(description)}
  homepage "${repository}"
  version "${version}"
  license "${license}"

  on_macos do
${download("arm", "darwin-arm64")}
${download("intel", "darwin-x64")}
  end

  on_linux do
${download("arm", "linux-arm64")}
${download("intel", "linux-x64")}
  end

  def install
    bin.install "imsgc"
    generate_completions_from_executable(bin/"imsgc", "completions")
  end

  def caveats
    <<~EOS
      To set it up, run \`imsgc init\`.
      After an upgrade, run \`imsgc service restart\`. The old version serves until then.
      Before you uninstall it, run \`imsgc init --undo\`.
    EOS
  end

  test do
    assert_equal version.to_s, shell_output("#{bin}/imsgc --version").strip
    assert_match "Sent to Ship Room", shell_output("#{bin}/imsgc demo </dev/null")
  end
end
`;
}
