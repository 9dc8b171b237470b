"""Our self-tuning models beside the peers as they come: time, peak memory and accuracy."""

from benchmarks.contenders import CONTENDERS, FIXED, RIDGE_CV
from benchmarks.measure import in_new_process, measure

# Beyond this width the cross-validated peer takes minutes and many gigabytes.
WIDEST_RIDGE_CV = 2000


def run(options):
    for name in options.sets or ["mnist"]:
        for width in options.widths:
            print(f"\n{name}, {width} nodes\n")
            print("| | fit, s | × our fixed fit | predict, s | peak MB | accuracy, % |")
            print("| --- | ---: | ---: | ---: | ---: | ---: |")
            ours = None
            for label, fit in CONTENDERS.items():
                unwanted = label != FIXED and not any(word in label for word in options.only)
                if unwanted or (label == RIDGE_CV and width > WIDEST_RIDGE_CV):
                    continue
                result = in_new_process(measure, fit, name, options.data, width, options.repeats)
                ours = ours or result.fit_seconds
                print(
                    f"| {label} | {result.fit_seconds:.2f} | {result.fit_seconds / ours:.2f} "
                    f"| {result.predict_seconds:.2f} | {result.megabytes:.0f} "
                    f"| {100 * result.accuracy:.2f} |",
                    flush=True,
                )
