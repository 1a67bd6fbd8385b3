"""The experiment's figures, and its section of the card."""

from bidsgate.plugin import Figure, Section

# Each entry is all that a figure needs to get its place in the evidence, its interval, headline,
# plot and column, a name for --require and --by and, with `matters`, a row in compare and rank.
FIGURES = [
    Figure(
        "dice",
        "Dice when mirrored",
        lambda score: score.dice,
        better="higher",
        high=1,
        matters=0.02,
        main=True,
        worse="Treats the two sides less alike.",
        undefined="the tool marked nothing",
    ),
    Figure(
        "volume_change_mm3",
        "Volume change when mirrored",
        lambda score: abs(score.mirrored_mm3 - score.clean_mm3),
        unit="mm³",
        better="lower",
        matters=100,
    ),
]

SECTION = Section(
    title="Mirroring",
    question="Does the tool's output mirror when the head is mirrored?",
    command="bidsgate BIDS_DIR OUTPUT_DIR participant --experiments mirror",
    caveat="A tool can agree with itself and still be wrong on both copies.",
    figures=FIGURES,
    methods=lambda scores: f"Each scan was mirrored {scores.settings['mirror_axis']}.",
)
