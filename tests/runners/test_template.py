"""The shell itself says what a filled template means."""

import contextlib
import functools
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.errors import UsageError
from bidsgate.runners.identity import named_files, program_name
from bidsgate.runners.template import BUILT_IN, Template

FILES = ("t1", "flair")
KNOWN = (*FILES, *BUILT_IN)
parse = functools.partial(Template.parse, files=FILES)

AWKWARD = st.text("ab é'\"\\$`(){}*;&|#~!<>\t\n-=", max_size=12)
QUOTINGS = [
    "{t1}",
    "'{t1}'",
    '"{t1}"',
    "''{t1}\"\"",
    '"$(printf %s {t1}.)"',
    '"$(printf %s "{t1}".)"',
    "\"$( (printf %s '{t1}.') )\"",
    '"`printf %s {t1}.`"',
]


def printed(line):
    return subprocess.run(["/bin/sh", "-c", line], capture_output=True, check=True).stdout.decode()


@settings(max_examples=150)
@given(AWKWARD)
def test_a_value_arrives_as_one_word_however_it_is_quoted(value):
    template = parse(f"# don't\nprintf '%s\\0' {' '.join(QUOTINGS)}")
    expected = [value + "." * ("printf" in quoting) for quoting in QUOTINGS]
    assert printed(template.filled({"t1": value})).split("\0")[:-1] == expected


@pytest.mark.parametrize("quoting", QUOTINGS[:3])
def test_several_files_arrive_as_several_words(quoting):
    line = parse(f"printf '%s|' {quoting}").filled({"t1": ["a 'b", '$c"']})
    assert printed(line) == "a 'b|$c\"|"


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("X=1; echo ${X} ${Y:-2} ${#X} {t1}", "1 2 1 a b"),
        ("t1=x; echo ${t1} ${Y:-{t1}}", "x a b"),
        ("echo {t1} | awk '{print $2}'", "b"),
        ("echo {t1} | awk '{print}'", "a b"),
        ("echo {t1} | awk '{n++} {out = 2} END {print n, out}'", "1 2"),
        ("{ echo {t1}; }", "a b"),
        ("echo 1 | xargs -I {} echo {} {t1}", "1 a b"),
        ("echo {{t1}} {{other}} '{{.Id}}'", "{t1} {other} {{.Id}}"),
        ("echo 'f(\"{x}\")' \\'{t1}", 'f("{x}") \'a b'),
        ("case a in a) echo {t1};; esac", "a b"),
    ],
)
def test_the_shells_own_braces_stay_usable(text, output):
    assert printed(parse(text).filled({"t1": "a b"})).strip() == output


@pytest.mark.parametrize(
    "word", ["{flar}", "'{flar}'", "{FLAIR}", "{out-dir}", '"{input}"', "'x {t1w}'", "{zzz}"]
)
def test_a_mistyped_placeholder_is_refused_with_the_known_ones(word):
    with pytest.raises(UsageError, match=r"know \{t1\} \{flair\}.*\{bids_dir\}"):
        parse(f"tool {word} {{out}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool {flair {out}", r"write \{flair\}"),
        ("tool { t1 } {out}", r"write \{t1\}"),
        ("tool '{t1} {out}", "never closes"),
        ("tool {before} {out}", "give both"),
        ("tool {t1} {manifest}", "keep one kind"),
    ],
)
def test_a_template_that_makes_no_sense_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


PIECES = [*"{}'\"`$()\\# \n=/", "{{", "}}", "${", "t1", "{t1}", "{out}", "sh -c ", "cd ", "x", ">"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
def test_any_text_is_refused_or_loses_nothing(text):
    with contextlib.suppress(UsageError):
        template = parse(text)
        filled = template.filled({name: f"@{name}@" for name in KNOWN})
        if "{{" not in text and "@" not in text:
            for name in KNOWN:
                filled = filled.replace(f"@{name}@", f"{{{name}}}")
            assert filled == text
        if "\0" not in text:
            assert program_name(text)
            assert all(path.is_file() for path in named_files(text, {}))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("/opt/bin/lst --t1 {t1}", "lst"),
        ("A=1 python3.11 -u 'my tools/seg.py' {t1}", "seg"),
        ("python -m mindglide {t1}", "mindglide"),
        ("mkdir -p {out_dir}; timeout 10 bash run.sh", "run"),
        ("sh -c 'wmh_seg -i {flair}'", "wmh_seg"),
    ],
)
def test_the_default_name_is_the_programs(text, name):
    assert program_name(text) == name
