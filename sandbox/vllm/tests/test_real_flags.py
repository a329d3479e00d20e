"""The tables of flags that the preview and the stand-in go by, against real vLLM's own parser."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PREVIEW = ROOT / "settings/internal/vllmargs"

# It runs in real vLLM's environment. Some values are refused only when vLLM makes its configs of them.
JUDGE = """
import json, sys
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.launchers.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.entrypoints.launchers.launcher import validate_api_server_args
from vllm.reasoning import ReasoningParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser

def exits(words):
    try:
        args = make_arg_parser(FlexibleArgumentParser()).parse_args([sys.argv[1], *words.split()])
        args.model, args.enable_lora = args.model_tag, True
        validate_parsed_serve_args(args)
        validate_api_server_args(args)
        config = AsyncEngineArgs.from_cli_args(args).create_engine_config()
        if name := config.structured_outputs_config.reasoning_parser:
            ReasoningParserManager.get_reasoning_parser(name)
    except (Exception, SystemExit) as error:
        return repr(error)
    return ""

spellings = list(make_arg_parser(FlexibleArgumentParser())._option_string_actions)
verdicts = {words: exits(words) for words in json.load(sys.stdin)}
open(sys.argv[2], "w").write(json.dumps([spellings, verdicts]))
"""


@pytest.fixture(scope="module")
def environment() -> Path:
    return Path(subprocess.check_output([ROOT / "sandbox/tools/vllm.sh"], text=True).strip()).parent


def test_both_tables_are_current(environment: Path) -> None:
    [package] = environment.glob("lib/python3.11/site-packages/vllm")
    listed = subprocess.check_output([sys.executable, ROOT / "sandbox/vllm/list_flags.py", package], text=True)
    assert (
        listed == (PREVIEW / "flags.json").read_text() == (ROOT / "sandbox/vllm/vllm_stand_in/flags.json").read_text()
    )


def test_real_vllm_has_those_flags_and_exits_where_the_preview_refuses(
    environment: Path, base: Path, tmp_path: Path
) -> None:
    cases, answer = json.loads((PREVIEW / "testdata/cases.json").read_bytes()), tmp_path / "answer.json"
    variables = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1", "VLLM_CPU_KVCACHE_SPACE": "1", "HF_HUB_OFFLINE": "1"}
    command = [environment / "bin/python", "-c", JUDGE, base, answer]
    subprocess.run(command, input=json.dumps(cases), text=True, check=True, env=variables | {"HOME": str(tmp_path)})
    spellings, verdicts = json.loads(answer.read_bytes())
    assert {words: verdict for words, verdict in verdicts.items() if bool(verdict) != bool(cases[words])} == {}

    table = json.loads((PREVIEW / "flags.json").read_bytes())
    negated = {f"--no-{names.split()[0][2:]}" for names, flag in table.items() if flag["type"] == "switch"}
    assert {name for names in table for name in names.split()} | negated == set(spellings) - {"-h", "--help"}
