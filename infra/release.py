"""Makes a release's folder from compiled binaries. Run it with `make release`."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tomllib
import zipfile
from pathlib import Path

from infra.derive import cloudformation
from infra.derive.source import INFRA, Json

ROOT = INFRA.parent
SYFT = ROOT / ".venv/conda-release/bin/syft"
FUNCTIONS = ("intake", "sweeper")
COMMAND = "eks-janitor"

# For each of Rust's targets, the architecture and the system as the release's file names have them.
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("x86_64", "linux"),
    "aarch64-unknown-linux-gnu": ("arm64", "linux"),
    "x86_64-apple-darwin": ("x86_64", "macos"),
    "aarch64-apple-darwin": ("arm64", "macos"),
}


def assemble(compiled: Path, targets: list[str], folder: Path) -> None:
    """`compiled` is Cargo's target directory."""
    for target in targets:
        for name in (COMMAND, *FUNCTIONS) if PLATFORMS[target][1] == "linux" else (COMMAND,):
            if not (compiled / target / "release" / name).is_file():
                raise SystemExit(f"error: {name} is not compiled for {target}: run `make binaries TARGETS={target}`")
    if folder.exists() and any(folder.iterdir()):
        raise SystemExit(f"error: {folder} is not empty, and a release must hold nothing else")
    folder.mkdir(parents=True, exist_ok=True)

    for target in targets:
        _pack_binaries(compiled / target / "release", *PLATFORMS[target], folder)
    for name, template in cloudformation.templates().items():
        (folder / name).write_text(json.dumps(template, indent=1) + "\n")
    shutil.copy(INFRA / "install.py", folder)
    module = {path.name: path for path in sorted((INFRA / "terraform").glob("*.tf"))}
    zips = {f"functions/{path.name}": path for path in sorted(folder.glob("*.zip"))}
    _tar(folder / "terraform-module.tar.gz", module | zips)
    _write_sbom(folder / "sbom.cdx.json")
    (folder / "provenance.intoto.json").write_text(json.dumps(_provenance(_digests(folder), targets), indent=1) + "\n")
    (folder / "SHA256SUMS").write_text("".join(f"{digest}  {name}\n" for name, digest in _digests(folder).items()))


def _pack_binaries(binaries: Path, architecture: str, system: str, folder: Path) -> None:
    _tar(folder / f"{COMMAND}-{architecture}-{system}.tar.gz", {COMMAND: binaries / COMMAND})
    for name in FUNCTIONS if system == "linux" else ():
        # With no date, the same binary gives the same zip, and so no needless update of a function.
        entry = zipfile.ZipInfo("bootstrap")
        entry.external_attr = 0o100755 << 16
        with zipfile.ZipFile(folder / f"{name}-{architecture}.zip", "w") as archive:
            archive.writestr(entry, (binaries / name).read_bytes(), zipfile.ZIP_DEFLATED)


def _tar(path: Path, files: dict[str, Path]) -> None:
    def impersonal(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        # A workflow's artifacts lose their modes on the way from one job to the next.
        entry.mode = 0o755 if entry.name == COMMAND else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(path, "w:gz") as archive:
        for name, file in files.items():
            archive.add(file, name, filter=impersonal)


def _write_sbom(path: Path) -> None:
    """Lists all of Cargo.lock, which has the tests' crates too."""
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    scan = ["scan", "file:Cargo.lock", "--source-name", COMMAND, "--source-version", version]
    environment = os.environ | {"SYFT_CHECK_FOR_APP_UPDATE": "false", "SYFT_FILE_METADATA_SELECTION": "none"}
    output = ["--quiet", "--output", f"cyclonedx-json={path.resolve()}"]
    subprocess.run([SYFT, *scan, *output], cwd=ROOT, env=environment, check=True)


def _digests(folder: Path) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.iterdir())}


def _provenance(digests: dict[str, str], targets: list[str]) -> Json:
    """Says what was built from what. It is unsigned: the release workflow attests the files as well."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, text=True, stdout=subprocess.PIPE, check=True).stdout

    commit = {"name": "source", "digest": {"gitCommit": git("rev-parse", "HEAD").strip()}}
    workflow = os.environ.get("GITHUB_WORKFLOW_REF")
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in digests.items()],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:eks-janitor:make-release",
                "externalParameters": {"targets": targets, "uncommittedChanges": bool(git("status", "--porcelain"))},
                "resolvedDependencies": [commit],
            },
            "runDetails": {
                "builder": {"id": f"https://github.com/{workflow}" if workflow else "urn:eks-janitor:local"}
            },
        },
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiled", type=Path, help="Cargo's target directory")
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="+", choices=PLATFORMS)
    options = parser.parse_args()
    assemble(options.compiled, options.targets, options.folder)
