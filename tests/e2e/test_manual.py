"""--help, the manual, the completions and the packaged configuration say the same."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from support.munge import running_munged
from support.running import run
from support.trees import plant

TOP = Path(__file__).parents[2]
PAGES = sorted((TOP / "man").glob("*.[0-9]"))
COMPLETION = TOP / "packaging/completion"
BASH = r"""
source /usr/share/bash-completion/bash_completion; source "$1"; compopt() { :; }
COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"${2/=/ = }"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "_${2%% *}"; printf '%s\n' "${COMPREPLY[@]}"
"""
each_program = pytest.mark.parametrize("program", ["rdcp", "rdcpd"])


def options_in_help(program):
    """Each spelling, with what its value is called."""
    text = run([program, "--help"]).out.split("All the options follow")[-1]
    found = re.findall(r"^  (-[^-\s])?,? *(--[-a-z0-9]+)?(?:=(\S+))?", text, re.MULTILINE)
    return {name: value for *names, value in found for name in names if name}


def items_of(page, macro):
    """The names that the page's lists define."""
    heads = re.findall(r"^\.It (.*)", (TOP / "man" / page).read_text(), re.MULTILINE)
    lists = [names for head in heads for names in re.findall(rf"{macro} (\S+(?: , \S+)*)", head)]
    return {name for names in lists for name in names.split(" , ") if name != macro}


def options_in_manual(program):
    page = "rdcp.1" if program == "rdcp" else "rdcpd.8"
    text = (TOP / "man" / page).read_text()
    repeated = re.findall(r"^\.It .* , Fl (\S+)", text, re.MULTILINE)
    return {f"-{name}" for name in [*items_of(page, "Fl"), *repeated]}


def complete_in_bash(line):
    script = COMPLETION / "bash" / line.split()[0]
    return set(run(["bash", "-c", BASH, "bash", script, line]).out.split())


def test_every_page_is_clean_and_refers_only_to_pages_of_ours_that_exist():
    assert len(PAGES) == 5
    assert run(["mandoc", "-Tlint", *(page.name for page in PAGES)], cwd=TOP / "man").out == ""
    for page in PAGES:
        for name, section in re.findall(r"^\.Xr (rdcp\S*) (\d)", page.read_text(), re.MULTILINE):
            assert page.with_name(f"{name}.{section}") in PAGES


def test_the_html_target_renders_every_page(build):
    if not (build / "CMakeCache.txt").exists():
        pytest.skip("the programs are not in a build directory")
    run(["cmake", "--build", build, "--target", "html"])
    for page in PAGES:
        assert "SEE_ALSO" in (build / "html" / f"{page.name}.html").read_text()
    assert 'href="rdcpd.8.html"' in (build / "html/rdcp.1.html").read_text()


@each_program
def test_the_manual_has_every_option_in_the_help_and_none_that_is_refused(program):
    helped, documented = options_in_help(program), options_in_manual(program)
    assert len(helped) > 10 and set(helped) - documented == set()
    for alias in documented - set(helped):
        run([program, alias, "--version"])


@each_program
def test_bash_offers_the_options_and_choices_of_the_help(program):
    helped = {name: value for name, value in options_in_help(program).items() if name[1] == "-"}
    assert complete_in_bash(f"{program} --") == {
        name + "=" * bool(value) for name, value in helped.items()
    }
    for name, value in helped.items():
        if "|" in value:
            assert complete_in_bash(f"{program} {name}=") == set(value.split("|"))


def test_bash_completes_local_paths_only():
    plant(".", {"source": 1})
    assert complete_in_bash("rdcp -a sou") == {"source"}
    assert complete_in_bash("rdcp --key-file=sou") == {"source"}
    assert complete_in_bash("rdcp --lanes=sou") == complete_in_bash("rdcp host:sou") == set()


@each_program
def test_zsh_offers_the_options_and_choices_of_the_help(program):
    script = f'_arguments() {{ print -rl -- "$@" }}; source {COMPLETION}/zsh/_{program}'
    specs = run(["zsh", "-fc", script]).out
    offered = re.findall(r"^\*(-[-@\w]+)([=+]?)\[.*\](?::choice:\((.*)\))?", specs, re.MULTILINE)
    assert {name: (bool(takes), choices.split()) for name, takes, choices in offered} == {
        name: (bool(value), value.split("|") if "|" in value else [])
        for name, value in options_in_help(program).items()
    }


def test_zsh_completes_at_a_terminal():
    plant(".", {"source": 1})
    typed = (
        f"fpath+=({COMPLETION}/zsh); autoload compinit; compinit -uD;"
        'rdcp() { print -r "ran $*" }; rdcpd() { print -r "ran $*" }\n'
        "rdcp -a --transp\tr\t sou\t\nrdcpd --writ\t--config=sou\t\n"
    )
    terminal, far = pty.openpty()
    shown = b""
    with subprocess.Popen(["zsh", "-fi"], stdin=far, stdout=far, stderr=far) as shell:
        try:
            for line in typed.splitlines(keepends=True):
                # Until its editor has the terminal, the kernel would treat a tab as any other key.
                start = len(shown)
                while b"\x1b[?2004h" not in shown[start:]:
                    assert select.select([terminal], [], [], 60)[0], shown
                    shown += os.read(terminal, 4096)
                os.write(terminal, line.encode())
            while b"ran --writable --config=source" not in shown:
                assert select.select([terminal], [], [], 60)[0], shown
                shown += os.read(terminal, 4096)
        finally:
            shell.kill()
    assert b"ran -a --transport=rdma source" in shown


def settings_allowed(text):
    """As rdcpd lists them when it meets one that is not."""
    Path("toml").write_text(f"{text}\nunknown = 1")
    errors = run(["rdcpd", "--check", "--config=toml"], status=1).err
    return set(re.search(r"there may be (.*)\)", errors)[1].split(", ")) - {"keys", "exports"}


def test_the_manual_has_every_setting():
    allowed = set().union(*map(settings_allowed, ["", "[keys.a]", "[exports.a]"]))
    assert items_of("rdcpd.toml.5", "Ic") == allowed > items_of("rdcp.toml.5", "Ic") - {"bootstrap"}


@pytest.mark.parametrize("source", ["packaging/etc/rdcpd.toml", "man/rdcpd.toml.5"])
@pytest.mark.loads_libraries
def test_the_example_configurations_hold(source, root, give_away):
    text = (TOP / source).read_text()
    if source.startswith("man"):
        text = re.search(r"\.Bd -literal.*?\n(.*)\.Ed", text, re.DOTALL)[1]
    text = re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE)
    text = re.sub(r'user = "\w+"', 'user = "nobody"', text).replace('"/', f'"{Path.cwd()}/')
    text = f'munge_socket = "{Path.cwd()}/munge/socket"\n{text}'
    plant(".", {"toml": text, "scratch/nobody/": "", "srv/images/": "", "srv/datasets/": ""})
    give_away("scratch", "srv")
    for name in ("alice", "microscope"):
        run(["rdcpd", f"--new-key=etc/rdcp/keys/{name}"])
    with running_munged(Path("munge")):
        assert "exports: 2" in run(["rdcpd", "--check", "--config=toml"]).out
