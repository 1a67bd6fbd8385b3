<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="12" failures="0">
  <testsuite tests="12" failures="0" name="bidsgate: against first" errors="0" skipped="0">
    <testcase classname="bidsgate.compare.harmless" name="rescan.mean_dice">
      <system-out>1: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.abs_volume_change_pct_mean">
      <system-out>0 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.believable_volume_change_pct">
      <system-out>0 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.empty_fraction">
      <system-out>0 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.dice_weighted_mean">
      <system-out>0.96: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.abs_volume_change_pct_weighted_mean">
      <system-out>7.44 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ricianNoise.dice_weighted_mean">
      <system-out>1: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ricianNoise.abs_volume_change_pct_weighted_mean">
      <system-out>0 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.affine.dice_weighted_mean">
      <system-out>0.92: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.affine.abs_volume_change_pct_weighted_mean">
      <system-out>14.9 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-01">
      <system-out />
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-02">
      <system-out />
    </testcase>
  </testsuite>
</testsuites>
