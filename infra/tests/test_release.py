"""The folder that `make release` leaves."""

import hashlib
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
from cfnlint.api import lint
from cfnlint.config import ManualArgs

from infra.derive import cloudformation
from infra.release import assemble


def test_the_checksums_and_the_provenance_cover_every_file(release: Path) -> None:
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in release.iterdir()}
    del digests["SHA256SUMS"]
    assert {line[66:]: line[:64] for line in (release / "SHA256SUMS").read_text().splitlines()} == digests
    del digests["provenance.intoto.json"]
    subjects = json.loads((release / "provenance.intoto.json").read_text())["subject"]
    assert {it["name"]: it["digest"]["sha256"] for it in subjects} == digests


def test_each_archive_holds_its_own_binary_ready_to_run(release: Path) -> None:
    with zipfile.ZipFile(release / "sweeper-arm64.zip") as function:
        assert b"sweeper aarch64-unknown-linux-gnu" in function.read("bootstrap")
        assert function.getinfo("bootstrap").external_attr >> 16 & 0o777 == 0o755
    with tarfile.open(release / "eks-janitor-x86_64-macos.tar.gz") as command:
        assert [(it.name, it.mode) for it in command] == [("eks-janitor", 0o755)]
    with tarfile.open(release / "terraform-module.tar.gz") as module:
        assert {"main.tf", "template.tf", "functions/intake-x86_64.zip"} <= set(module.getnames())


def test_the_sbom_lists_the_crates(release: Path) -> None:
    components = json.loads((release / "sbom.cdx.json").read_text())["components"]
    assert {"aws-sdk-ec2", "janitor-core"} <= {it["name"] for it in components}


@pytest.mark.parametrize("name", cloudformation.templates())
def test_a_template_passes_cfn_lint(release: Path, name: str) -> None:
    findings = lint((release / name).read_text(), config=ManualArgs(include_checks=["I"]))
    assert [f"{it.rule.id} {it.message[:200]}" for it in findings] == []


def test_a_binary_that_is_not_compiled_is_named_and_nothing_is_made(tmp_path: Path) -> None:
    with pytest.raises(SystemExit, match="eks-janitor is not compiled for aarch64-apple-darwin"):
        assemble(tmp_path, ["aarch64-apple-darwin"], tmp_path / "release")
    assert not (tmp_path / "release").exists()
