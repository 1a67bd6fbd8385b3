<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="32" failures="0">
  <testsuite tests="32" failures="0" name="bidsgate: against first" errors="0" skipped="0">
    <testcase classname="bidsgate.compare.harmless" name="rescan.mean_dice">
      <system-out>0.94 to 0.94, −0.00016 (−0.00065 to 0.00033): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.abs_volume_change_pct_mean">
      <system-out>9.21 % to 9.2 %, −0.011 points (−0.14 to 0.12): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.believable_volume_change_pct">
      <system-out>20.7 % to 20.6 %, −0.048 points (−0.21 to 0.12): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="rescan.empty_fraction">
      <system-out>0 %: identical.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.dice_weighted_mean">
      <system-out>0.80 to 0.80, ≈0 (≈0 to 0.00011): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.abs_volume_change_pct_weighted_mean">
      <system-out>98.3 % to 98 %, −0.34 points (−0.59 to −0.078): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ricianNoise.dice_weighted_mean">
      <system-out>0.86 to 0.86, ≈0 (≈0 to 0.00012): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ricianNoise.abs_volume_change_pct_weighted_mean">
      <system-out>497 % to 495 %, −2.01 points (−4.45 to 0.44): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.contrastCompression.dice_weighted_mean">
      <system-out>0.62 to 0.62, −0.00075 (−0.0013 to −0.00016): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.contrastCompression.abs_volume_change_pct_weighted_mean">
      <system-out>57.3 % to 57.4 %, +0.084 points (0.034 to 0.13): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.contrastExpansion.dice_weighted_mean">
      <system-out>0.73 to 0.73, −0.00027 (−0.00039 to −0.00014): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.contrastExpansion.abs_volume_change_pct_weighted_mean">
      <system-out>167 % to 167 %, +0.016 points (−0.079 to 0.11): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.smoothing.dice_weighted_mean">
      <system-out>0.87 to 0.87, −0.00016 (−0.00023 to ≈0): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.smoothing.abs_volume_change_pct_weighted_mean">
      <system-out>18 % to 18 %, −0.018 points (−0.02 to −0.015): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.biasField.dice_weighted_mean">
      <system-out>0.53 to 0.53, +0.00024 (−0.00015 to 0.00064): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.biasField.abs_volume_change_pct_weighted_mean">
      <system-out>269 % to 269 %, −0.59 points (−0.94 to −0.23): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.affine.dice_weighted_mean">
      <system-out>0.88 to 0.88, ≈0 (−0.0001 to ≈0): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.affine.abs_volume_change_pct_weighted_mean">
      <system-out>5.5 % to 5.54 %, +0.039 points (0.017 to 0.061): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.elasticDeformation.dice_weighted_mean">
      <system-out>0.89 to 0.89, −0.00025 (−0.0003 to −0.00019): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.elasticDeformation.abs_volume_change_pct_weighted_mean">
      <system-out>6.12 % to 6.15 %, +0.031 points (−0.028 to 0.091): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.isoDownsample.dice_weighted_mean">
      <system-out>0.91 to 0.91, ≈0 (≈0 to ≈0): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.isoDownsample.abs_volume_change_pct_weighted_mean">
      <system-out>4.25 % to 4.26 %, +0.0086 points (−0.84 to 0.86): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.anisoDownsample.dice_weighted_mean">
      <system-out>0.90 to 0.90, ≈0 (≈0 to 0.00014): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.anisoDownsample.abs_volume_change_pct_weighted_mean">
      <system-out>7.58 % to 7.6 %, +0.016 points (−0.0054 to 0.037): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.motion.dice_weighted_mean">
      <system-out>0.84 to 0.84, ≈0 (≈0 to ≈0): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.motion.abs_volume_change_pct_weighted_mean">
      <system-out>14 % to 14.1 %, +0.041 points (0.023 to 0.058): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ghosting.dice_weighted_mean">
      <system-out>0.78 to 0.78, +0.0014 (0.00014 to 0.0026): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="robustness.by_corruption.ghosting.abs_volume_change_pct_weighted_mean">
      <system-out>35.6 % to 34.3 %, −1.32 points (−1.35 to −1.28): too small to matter.</system-out>
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-01_ce-gad">
      <system-out />
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-02_ce-gad">
      <system-out />
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-03_ce-gad">
      <system-out />
    </testcase>
    <testcase classname="bidsgate.compare.harmless" name="untouched: sub-04_ce-gad">
      <system-out />
    </testcase>
  </testsuite>
</testsuites>
