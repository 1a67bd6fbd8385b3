# The entry for the BIDS Apps listing (data/tools/apps.yml in bids-standard/bids-website).
# Replace OWNER with the accounts that hold the repository and the image.
- gh: OWNER/bidsgate
  dh: OWNER/bidsgate
  status: active
  ci: circleci
  branch: main
  workflow: build-test-publish
  ds_type:
    - raw
  datatype:
    - anat
    - func
  description: Injects known lesions, artefacts and atrophy into real scans, and scores what a tool recovers.
