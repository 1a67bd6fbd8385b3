"""Coverage of the intervals, and false alarms and power of `compare`.

Run as `python -m benchmarks.accuracy.cards`.
"""

from tests.cards.simulation import FAULTS, alarms, coverage, default_alarms


def main():
    print("SD\tsubjects\trecovery\tcovers the mean\tcovers the median\twidth")
    for sd in (0.5, 1.5):
        for subjects in (3, 6, 30):
            for recovery in (0.6, 0.9):
                figures = coverage(subjects, recovery, sd, runs=5000)
                print(sd, subjects, recovery, *(f"{each:.3f}" for each in figures), sep="\t")
    print("\nsubjects\trecovery\tfalse alarms")
    for subjects in (2, 6, 30):
        for recovery in (0.6, 0.9):
            print(subjects, recovery, f"{alarms(subjects, recovery, runs=500):.3f}", sep="\t")
    print("\nsubjects\tSD of Dice\tfalse alarms", *FAULTS, sep="\t")
    for subjects in (2, 3, 6, 60):
        for noise in (0.05, 0.15):
            rates = [
                default_alarms(subjects, None, noise, runs={6: 4000, 60: 400}.get(subjects, 500))
            ]
            rates += [default_alarms(subjects, fault, noise, runs=50) for fault in FAULTS]
            print(subjects, noise, *(f"{each:.3f}" for each in rates), sep="\t")
    print("\nloses a fifth, of 12 subjects at 0.9\tcaught")
    for nested, name in ((True, "of the lesions that the first found"), (False, "independently")):
        print(name, f"{alarms(12, 0.9, loses=0.2, nested=nested, runs=500):.3f}", sep="\t")


if __name__ == "__main__":
    main()
