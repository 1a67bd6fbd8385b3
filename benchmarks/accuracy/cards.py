"""Coverage of the intervals, and false alarms and power of `compare`.

Run as `python -m benchmarks.accuracy.cards`.
"""

from tests.cards.simulation import FAULTS, THINNER, alarms, coverage, default_alarms


def print_coverage():
    print("SD\tsubjects\trecovery\tcovers the mean\tcovers the median\twidth")
    for sd in (0.5, 1.5):
        for subjects in (3, 6, 30):
            for recovery in (0.6, 0.9):
                figures = coverage(subjects, recovery, sd, runs=5000)
                print(sd, subjects, recovery, *(f"{each:.3f}" for each in figures), sep="\t")


def print_alarms():
    print("subjects\tfalse alarms", *FAULTS, THINNER, sep="\t")
    for subjects, runs in {2: 1000, 3: 1000, 6: 1000, 60: 400}.items():
        rates = [default_alarms(subjects, runs=runs)]
        rates += [default_alarms(subjects, fault, runs=runs // 10) for fault in (*FAULTS, THINNER)]
        print(subjects, *(f"{each:.3f}" for each in rates), sep="\t")
    print("loses a fifth, of 12 subjects at 0.9\tcaught")
    for nested, name in ((True, "of the lesions that the first found"), (False, "independently")):
        print(name, f"{alarms(12, 0.9, loses=0.2, nested=nested, runs=200):.3f}", sep="\t")


if __name__ == "__main__":
    print_coverage()
    print_alarms()
