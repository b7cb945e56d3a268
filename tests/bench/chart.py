"""The README's chart, by gnuplot."""

import subprocess
from pathlib import Path

SCRIPT = """
set terminal svg size 720,{height} font "sans-serif,13" background "white" noenhanced
set title "How many times as fast as rsync, {where}"
set border 3; set tics nomirror; set ytics scale 0; unset key; set datafile separator "\\t"
set xrange [0:{right}]; set yrange [{bottom}:-0.6]
set arrow from 1, graph 0 to 1, graph 1 nohead dashtype 2 front
$ratios << END
{rows}
END
plot $ratios using ($2/2):0:($2/2):(0.3):ytic(1) with boxxy fill solid linecolor "#3670b0", \\
  "" using 2:0:(sprintf("%.1f", $2)) with labels left offset 0.5,0
"""


def draw(ratios: dict[str, float], where: str, path: Path) -> None:
    shown = {name.split(":")[0]: ratio for name, ratio in ratios.items() if ": rsync" in name}
    if not shown:
        raise SystemExit("none of that work is compared with rsync, so there is no chart")
    script = SCRIPT.format(
        where=where,
        height=90 + 32 * len(shown),
        right=1.12 * max(shown.values()),
        bottom=len(shown) - 0.4,
        rows="\n".join(f"{name}\t{ratio}" for name, ratio in shown.items()),
    )
    path.write_bytes(subprocess.check_output(["gnuplot"], input=script.encode(), timeout=60))
