# Two images: the gate (the default), and the example segmenter (--target baseline).
ARG BASE_IMAGE=python:3.11-slim-bookworm
# bidsgate's own, then its libraries'. Debian's packages have theirs in /usr/share/doc.
ARG LICENCES="MIT AND MIT-CMU AND BSD-2-Clause AND BSD-3-Clause AND 0BSD AND Zlib AND CC0-1.0 AND Apache-2.0 AND PSF-2.0 AND MPL-2.0 AND LGPL-2.1-or-later AND LGPL-3.0-only AND LGPL-3.0-or-later"

FROM ${BASE_IMAGE} AS wheel
RUN python -m pip install --no-cache-dir hatchling
WORKDIR /source
COPY pyproject.toml version README.md LICENSE ./
COPY bidsgate bidsgate
RUN python -m hatchling build --target wheel --directory /wheel

FROM ${BASE_IMAGE} AS system
RUN rm -rf /var/lib/apt/lists/* /var/cache/* /usr/share/locale/* /usr/share/man/* \
      /usr/share/info/* /usr/share/python-wheels /usr/lib/*/gconv \
    && find /usr/share/doc -type f ! -name copyright -delete

# Copied, because files that a later layer removes still take up room.
FROM scratch AS numerics
COPY --from=system / /
# No virtual environment: Boutiques starts a login shell, which would drop it from the PATH.
# No user site: Apptainer shows a container the user's home, whose packages must not replace ours.
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 PYTHONNOUSERSITE=1
COPY containers/install containers/requirements-baseline.txt /usr/local/share/bidsgate/
RUN sh /usr/local/share/bidsgate/install -r /usr/local/share/bidsgate/requirements-baseline.txt

FROM numerics AS libraries
COPY containers/requirements.txt /usr/local/share/bidsgate/
RUN sh /usr/local/share/bidsgate/install -r /usr/local/share/bidsgate/requirements.txt

FROM numerics AS baseline
COPY --from=wheel /wheel /wheel
RUN python -m pip install --no-cache-dir --no-deps --no-index /wheel/*.whl && rm -r /wheel \
    && rm /usr/local/bin/bidsgate && bidsgate-baseline --version
ARG VERSION REVISION LICENCES
LABEL org.opencontainers.image.title="bidsgate-baseline" \
      org.opencontainers.image.description="A FLAIR threshold as a BIDS App, to try bidsgate on" \
      org.opencontainers.image.licenses="${LICENCES}" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
ENTRYPOINT ["bidsgate-baseline"]

FROM libraries AS gate
COPY version /version
COPY --from=wheel /wheel /wheel
RUN python -m pip install --no-cache-dir --no-deps --no-index /wheel/*.whl && rm -r /wheel \
    && python -m pip check && bidsgate --version && bidsgate --help | grep -q lesions
ARG VERSION REVISION LICENCES
LABEL org.opencontainers.image.title="bidsgate" \
      org.opencontainers.image.description="A recovery gate for neuroimaging pipelines" \
      org.opencontainers.image.licenses="${LICENCES}" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
# Stays writable under `docker run --read-only`.
VOLUME /tmp
ENTRYPOINT ["bidsgate"]
