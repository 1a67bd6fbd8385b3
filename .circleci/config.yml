# Publishing needs DOCKER_USER and DOCKER_TOKEN among the project's environment variables.
version: 2.1

executors:
  docker-host:
    machine:
      image: ubuntu-2404:current

jobs:
  check:
    docker:
      - image: python:3.11-bookworm
    resource_class: large
    environment:
      PYTEST_XDIST_AUTO_NUM_WORKERS: 4  # the container sees all of its host's cores
    steps:
      - checkout
      - run:
          name: Install what the browser tests need
          command: |
            apt-get update -qq
            apt-get install -y -qq --no-install-recommends chromium poppler-utils fonts-liberation
      - run:
          name: Lint, check the types, build the manual and run the tests
          command: tools/check --junitxml=/tmp/results/pytest.xml
      - store_test_results:
          path: /tmp/results

  build-and-test:
    executor: docker-host
    steps:
      - checkout
      - run:
          name: Build the images
          command: containers/build
      - run:
          name: Validate the test data, and run both levels read-only
          command: containers/check /tmp/check
      - store_artifacts:
          path: /tmp/check/out/bidsgate-baseline_segcard.html
      - run:
          name: Keep the tested images
          command: |
            mkdir /tmp/images
            docker save -o /tmp/images/images.tar "bidsgate:$(cat version)" "bidsgate-baseline:$(cat version)"
      - persist_to_workspace:
          root: /tmp/images
          paths: [images.tar]

  publish:
    executor: docker-host
    steps:
      - checkout
      - attach_workspace:
          at: /tmp/images
      - run:
          name: Push the tested images
          command: |
            docker load -i /tmp/images/images.tar
            printenv DOCKER_TOKEN | docker login --username "$DOCKER_USER" --password-stdin
            IMAGE_PREFIX="$DOCKER_USER/" containers/publish "$CIRCLE_TAG"

workflows:
  build-test-publish:
    jobs:
      - build-and-test:
          filters:
            tags:
              only: /^v.*/
      - publish:
          requires: [build-and-test, check]
          filters:
            tags:
              only: /^v.*/
            branches:
              ignore: /.*/
      - check:
          filters:
            tags:
              only: /^v.*/
