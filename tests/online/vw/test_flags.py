"""The flag table in both directions, and the flag names in messages."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from leveret import Model, SettingsError
from leveret.cli.vw.flags import FLAGS
from leveret.online.vw.binary_format import ModelReader, parse_stored_flags
from tests.online.vw.reference import run_vw

OPTION_REFERENCE = re.compile(r"`\w+[`=]")
EXPORTABLE_FLAGS = [
    "",
    "-q ab --cubic abc --interactions abca --ignore_linear b --noconstant",
    "--ngram a2 --skips 1 --affix +2a --spelling a --ignore c",
    "--redefine a:=bc --keep a --hash all --hash_seed 2 --link logistic",
    "--binary",
    "--oaa 3",
    "--oaa 3 --named_labels x,y,z",
    "--ect 3",
    "--ect 3 --error 1",
    "--csoaa 3",
    "--multilabel_oaa 3",
    "--csoaa_ldf multiline --csoaa_rank",
    "--csoaa_ldf multiline-classifier",
    "--wap_ldf multiline",
    "--nn 2 --inpass",
    "--cb_adf --cb_type dr",
    "--cb_explore_adf --epsilon 0.25",
    "--cb_explore_adf --epsilon 0.25 --softmax --lambda 2.5",
    "--cb_explore_adf --epsilon 0.25 --bag 3",
]


def read_readable_flags(path):
    """Return the flags in a readable model's header, sorted, with every cross as --interactions."""
    header = Path(path).read_text()
    options = re.search(r"^options:(.*)", header, re.MULTILINE)[1]
    for title, name in (("ngram", "ngram"), ("skip", "skips")):
        values = re.search(rf"^\d+ {title}:(.*)", header, re.MULTILINE)[1].split()
        options += "".join(f" --{name} {value}" for value in values)
    return sorted(parse_stored_flags(re.sub("--quadratic|--cubic", "--interactions", options)))


def create_settings(stored_flags):
    """A bandit's header also has the flags of its base reductions, which a command line does not take."""
    ignored = ("csoaa_ldf", "csoaa_rank") if ("cb_adf", None) in stored_flags else ()
    arguments = [
        f"--{name}={value}" if value else f"--{name}" for name, value in stored_flags if name not in ignored
    ]
    return Model.from_vw_args(shlex.join(arguments)).settings


@pytest.mark.parametrize("flags", EXPORTABLE_FLAGS)
def test_readable_model_flags_match_export(flags, run_cli):
    assert run_cli(f"vw --no_stdin {flags} --readable_model readable -f model").status == 0
    assert run_cli("export model --vw -o exported").status == 0
    exported = ModelReader(Path("exported").read_bytes()).read_header().flags
    defaults = {("hash", "strings"), ("hash_seed", "0"), ("link", "identity")}
    assert read_readable_flags("readable") == sorted(flag for flag in exported if flag not in defaults)


@pytest.mark.parametrize("flags", [*EXPORTABLE_FLAGS, "--lrq ab2"])
def test_readable_model_flags_match_vw(flags, run_cli):
    run_vw(f"{flags} -b 8 --predict_only_model --readable_model expected")
    assert run_cli(f"vw --no_stdin {flags} --readable_model actual").status == 0
    assert read_readable_flags("actual") == read_readable_flags("expected")


@pytest.mark.parametrize(
    "flags",
    [
        *EXPORTABLE_FLAGS,
        "--wap 3",
        "--cb 3 --cb_force_legacy",
        "--cb_explore 3 --cover 2",
        "--search 3",
        "--rank 2 -q ab",
        "--lrq ab2",
    ],
)
def test_readable_model_flags_reproduce_settings(flags, run_cli):
    assert run_cli(f"vw --no_stdin {flags} --readable_model readable").status == 0
    actual, expected = create_settings(read_readable_flags("readable")), Model.from_vw_args(flags).settings
    assert actual.replace(cross=sorted(actual.cross)) == expected.replace(cross=sorted(expected.cross))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-b 33", "--bit_precision must be at most 32, got 33"),
        ("--oaa 3 --error 1", "--error 1 requires --ect"),
        ("--ftrl -l 0.1", "--learning_rate 0.1 is not supported with --ftrl"),
        ("--noconstant --constant 2", "--constant 2.0 is not supported with --noconstant"),
        ("--dropout", "--dropout requires --nn"),
        ("--skips a1", "--skips a1 requires --ngram"),
        (
            "--expectile_q 0.25",
            "--expectile_q 0.25 requires --loss_function quantile or --loss_function expectile",
        ),
        ("--ect 3 --probabilities", "--probabilities is not supported with the multiclass task, --ect"),
        ("--cb_explore 2 --psi 2", "--psi 2.0 is not supported with --epsilon"),
    ],
)
def test_model_errors_name_vw_flags(flags, message, run_cli):
    with pytest.raises(SettingsError, match=re.escape(message)):
        Model.from_vw_args(flags)
    result = run_cli(f"vw --no_stdin {flags}")
    assert result.status == 1
    assert message in result.stderr
    assert not OPTION_REFERENCE.search(result.stderr)


@pytest.mark.parametrize(
    ("flags", "data", "message"),
    [
        ("", "1 3:0.5 7:1\n", "--format svmlight"),
        ("", "1,2,3\n4,5,6\n", "`leveret train --format csv` and --label"),
        ("--dsjson", '{"c": {"_multi": [{"a": 1}]}}\n', "requires --cb_adf"),
        ("--bfgs --mem 999", "1 | a\n", "--mem must be at most 200"),
        ("--bfgs --passes 1", "1 | a\n", "--bfgs takes its first step after one pass, so --passes"),
        ("--bfgs --search 3", "1 | a\n", "the sequence task is not supported with --bfgs"),
        ("--early_terminate 0", "1 | a\n", "--early_terminate must be at least 1"),
        (
            "--span_server 127.0.0.1 --total 2 --node 2",
            "1 | a\n",
            "--node must be between 0 and 1 for --total 2",
        ),
        ("--lda 2 --lda_alpha -1", "| a\n", "--lda_alpha must be"),
    ],
)
def test_run_errors_name_vw_flags(flags, data, message, run_cli, write_file):
    result = run_cli(f"vw {flags}", write_file("data.vw", data))
    assert result.status == 1
    assert message in result.stderr
    assert not OPTION_REFERENCE.search(result.stderr)


@pytest.mark.parametrize("topic", FLAGS)
def test_help_has_no_python_option_names(topic, run_cli):
    result = run_cli(f"vw --help {topic}")
    assert FLAGS[topic][0].long_form in result.stdout
    assert not OPTION_REFERENCE.search(result.stdout)


def test_plain_run_imports_no_optional_modules(write_file):
    script = "import sys; from leveret.cli.main import run; run(['vw', 'data.vw']); print(*sys.modules)"
    write_file("data.vw", "1 | a\n")
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    modules = set(process.stdout.split())
    assert "leveret.online.train" in modules
    optional = (
        r"leveret\.(serving|topics|online\.(base|tasks\.bandits\.bandit|vw\.(audit|importing|exporting)))\b"
    )
    assert [name for name in modules if re.match(optional, name)] == []
