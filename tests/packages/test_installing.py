import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.daemon import running_daemon
from support.running import NOBODY, run
from support.trees import names, sample, snapshot

from .conftest import TOP

VERSION = re.search(r"project\(rdcp VERSION (\S+)", (TOP / "CMakeLists.txt").read_text())[1]
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
SHARED = [
    *(f"man/man{page.suffix[1]}/{page.name}" for page in (TOP / "man").glob("*.[0-9]")),
    *(f"bash-completion/completions/{program}" for program in ("rdcp", "rdcpd")),
    "doc/rdcp/events.schema.json",
]


def slowly(*command, **options):
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=1800, **options)


def assert_complete(prefix, zsh):
    for name in [*SHARED, f"zsh/{zsh}/_rdcp", f"zsh/{zsh}/_rdcpd"]:
        assert any((prefix / "share" / (name + end)).is_file() for end in ("", ".gz")), name


def assert_copies(prefix, user="nobody", root="", inside=()):
    """With the installed programs: to the daemon and back, and then locally. `inside` is a command
    to run them under, which enters `root` if there is one."""
    work = Path(f"{root}/tmp/work") if root else Path("work").absolute()
    seen = str(work).removeprefix(root)
    source = sample(work / "source")
    (source / "tool").chmod(0o750)
    (work / "export").mkdir()
    if os.geteuid() == 0:
        run([*(inside if root else []), "chown", "-hR", f"{user}:", seen])
    rdcp, rdcpd = ([*inside, f"{prefix}/bin/{program}"] for program in ("rdcp", "rdcpd"))
    key = f"--key-file={seen}/key"
    run([*rdcpd, f"--new-key={seen}/key"])
    options = [f"--export=e={seen}/export", "--writable", "--listen=127.0.0.1:0"]
    options += [f"--user={user}"] * (os.geteuid() == 0)
    with running_daemon([*rdcpd, key, *options], Path("log")) as daemon:
        run([*rdcp, "-a", key, f"{seen}/source", daemon.url("e")])
        run([*rdcp, "-a", key, daemon.url("e/source/"), f"{seen}/back"])
    run([*rdcp, "-a", f"{seen}/back/", f"{seen}/local"])
    assert snapshot(work / "local") == snapshot(source)
    assert run([*rdcp, "--version"]).out.startswith(f"rdcp {VERSION},")
    shutil.rmtree(work)


def is_from_source(rpm):
    return not {".src", ".portable"} & set(rpm.suffixes)


def later_release_of(deb):
    """The same package with a higher version, and a changed configuration."""
    run(["dpkg-deb", "-R", deb, deb.stem])
    control = Path(deb.stem, "DEBIAN/control")
    control.write_text(control.read_text().replace(f"{VERSION}-1", f"{VERSION}-2"))
    for path in Path(deb.stem).glob("etc/rdcp/*.toml"):
        path.write_text(path.read_text() + "# later\n")
    later = deb.with_name(f"later-{deb.name}")
    run(["dpkg-deb", "-Znone", "-b", deb.stem, later])
    return later


@pytest.mark.long  # it compiles the source again, and makes a Debian root
def test_the_debs_install_work_upgrade_and_purge_in_a_minimal_root(package, scratch):
    built = package("deb")
    root = scratch / "root"
    targets = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)"]
    suite, mirror = run([*targets, "Label: Debian"]).out.split()[:2]
    slowly("debootstrap", "--variant=minbase", suite, root, mirror)
    debs = [
        Path(shutil.copy(next(built.glob(f"{name}_{VERSION}-1_*.deb")), root / "tmp"))
        for name in ("rdcp", "rdcp-server")
    ]

    def apt(*arguments):
        inside = [str(argument).removeprefix(str(root)) for argument in arguments]
        options = ["-qy", "--no-install-recommends", "-oDpkg::Options::=--force-confold"]
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        slowly("chroot", root, "apt-get", *options, *inside, env=quiet)

    apt("update")
    apt("install", *debs)
    assert_complete(root / "usr", "vendor-completions")
    assert "\nrdcp:" in (root / "etc/passwd").read_text()
    assert (root / "lib/systemd/system/rdcpd.service").is_file()
    assert list((root / "etc/systemd").rglob("rdcpd*")) == []
    assert not re.search(
        r"\b(re)?start\b", (root / "var/lib/dpkg/info/rdcp-server.postinst").read_text()
    )
    assert "no export" in run(["chroot", root, "rdcpd"], status=1).err

    mounted = ["unshare", "--mount", f"--mount-proc={root}/proc", "chroot", root]
    assert_copies("/usr", "rdcp", str(root), mounted)

    settings = root / "etc/rdcp"
    (settings / "rdcpd.toml").write_text("max_connections = 7\n")
    run(["chroot", root, "rdcpd", "--new-key=/etc/rdcp/keys/kept"])
    apt("install", *map(later_release_of, debs))
    versions = run(["chroot", root, "dpkg-query", "-Wf", "${Version} ", "rdcp", "rdcp-server"])
    assert versions.out.split() == [f"{VERSION}-2"] * 2
    assert (settings / "rdcpd.toml").read_text() == "max_connections = 7\n"
    assert (settings / "rdcp.toml").read_text().endswith("# later\n")
    assert_copies("/usr", "rdcp", str(root), mounted)

    apt("purge", "rdcp", "rdcp-server")
    assert names(settings) == ["keys", "keys/kept"]
    left = [
        path for top in ("usr", "etc/systemd", "var/lib") for path in (root / top).rglob("*rdcp*")
    ]
    assert left == []


@pytest.mark.long  # it compiles the source again, and the portable RPMs have the same spec
def test_the_rpms_have_their_dependencies_and_their_programs_run(package, scratch):
    built = package("rpm")
    client, server = (
        next(path for path in built.glob(f"{name}-{VERSION}-1.*.rpm") if is_from_source(path))
        for name in ("rdcp", "rdcp-server")
    )
    for rpm in (client, server):
        slowly("bash", "-o", "pipefail", "-c", 'rpm2cpio "$0" | cpio -idm --quiet', rpm)
        needs = run(["rpm", "-qp", "--requires", rpm]).out
        for library in ("liburing", "libssl"):
            assert f"{library}.so." in needs
    assert f"= {VERSION}-1" in needs
    assert run(["rpm", "-qp", "--configfiles", server]).out == "/etc/rdcp/rdcpd.toml\n"
    scripts = run(["rpm", "-qp", "--scripts", server]).out
    assert "u rdcp" in scripts and "start" not in scripts
    assert Path("usr/lib/systemd/system/rdcpd.service").is_file()
    assert_complete(scratch / "usr", "site-functions")
    assert_copies(scratch / "usr")


@pytest.mark.long  # the packages run the same rules of installation
def test_an_ordinary_user_installs_a_fresh_clone_to_a_prefix(scratch):
    ordinary = AS_NOBODY if os.geteuid() == 0 else []
    run(["git", "-C", TOP, "checkout-index", "--all", f"--prefix={scratch}/clone/"])
    quick = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON", "-DBUILD_TESTING=OFF"]
    slowly(*ordinary, "cmake", "-S", "clone", "-B", "build", *quick)
    slowly(*ordinary, "cmake", "--build", "build", "--parallel", str(os.cpu_count()))
    slowly(*ordinary, "cmake", "--install", "build", "--prefix", scratch / "home")
    shutil.rmtree("build")
    assert_complete(scratch / "home", "site-functions")
    assert_copies(scratch / "home", inside=ordinary)
