"""Every experiment at the quick scale, written up as docs/gallery.md.

`python -m benchmarks.gallery DATA OUT` runs those that OUT lacks, which takes about an hour for
all of them. With `--saved` it runs none.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from occamlab.cli.reproduce import write_gallery
from occamlab.workflows.reproduce import settings
from occamlab_experiments import EXPERIMENTS
from occamlab_experiments.harness.gallery import chapters

PAGE = Path(__file__).parents[1] / "docs" / "gallery.md"
OPENING = """\
<!-- Written by `python -m benchmarks.gallery DATA OUT`. Do not edit it by hand. -->

# Gallery

Every claim that `occamlab reproduce all` tests, at the **{scale} scale**, with seed {seed} and
occamlab {version}. That command also makes a page with the figures, and notes on each run.

**This scale has far smaller networks, data and runs than the thesis, so a claim about training that
fails here does not refute it.** A claim that is *too large* needs the full scale. ± is one standard
error. [Experiments](experiments.md) gives the set-ups, the rule for a verdict, and the causes of
failures where we know them.
"""


def markdown(summary: dict[str, Any]) -> str:
    grouped = chapters(summary)
    lines = [OPENING.format(**summary), *_head("", *map(str.capitalize, summary["counts"]))]
    for chapter, members in grouped.items():
        link = f"[{chapter}](#{chapter.lower().replace(' ', '-')})"
        totals = (sum(each["counts"][key] for each in members) for key in summary["counts"])
        lines.append(_row(link, *totals))
    lines.append(_row("**All**", *(f"**{count}**" for count in summary["counts"].values())))
    if missing := [each["name"] for each in summary["experiments"] if each["error"]]:
        lines += [
            "",
            f"{len(missing)} of {len(summary['experiments'])} experiments have no result.",
        ]
    for chapter, members in grouped.items():
        lines += ["", f"## {chapter}", "", *_head("Claim", "Rule", "Measured", "Verdict")]
        lines += [row for experiment in members for row in _rows(experiment)]
    return "\n".join(lines) + "\n"


def _rows(experiment: dict[str, Any]) -> Iterator[str]:
    absent = " or ".join(experiment["stand_ins"])
    remark = experiment["error"] or (absent and f"On stand-ins, for want of {absent}.")
    yield _row(f"**`{experiment['name']}` {_text(experiment['title'])}**", _text(remark), "", "")
    for claim in experiment["claims"]:
        verdict = "**fails**" if claim["standing"] == "fails" else claim["standing"]
        yield _row(_text(claim["statement"]), _text(claim["rule"]), claim["measured"], verdict)


def _text(text: str) -> str:
    return re.sub(r"[\\|*`\[]", r"\\\g<0>", " ".join(text.split())).replace("<", "&lt;")


def _head(*cells: str) -> list[str]:
    return [_row(*cells), "|---" * len(cells) + "|"]


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("out", type=Path, help="the folder of results")
    parser.add_argument("--saved", action="store_true", help="only write up what OUT holds")
    options = parser.parse_args()
    if options.saved:
        summary = write_gallery(EXPERIMENTS, settings("quick", 0, options.data), options.out, {})
    else:
        words = ["reproduce", "all", "--data", options.data, "--out", options.out, "--json"]
        run = subprocess.run([sys.executable, "-m", "occamlab", *words], stdout=subprocess.PIPE)
        if not run.stdout:
            return run.returncode
        summary = json.loads(run.stdout)
    PAGE.write_text(markdown(summary), encoding="utf-8")
    missing = [each["name"] for each in summary["experiments"] if each["error"]]
    print(f"Wrote {PAGE}: {summary['counts']}. Without a result: {', '.join(missing) or 'none'}.")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
