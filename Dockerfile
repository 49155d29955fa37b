# The sandbox image. proofmill builds it on first use and adds each project's dependencies on top.

# The caller's index and certificate settings reach this stage only, so the image never holds them.
FROM debian:bookworm-slim AS tools
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv
COPY Dockerfile pip.con[f] /index/
COPY Dockerfile certificates.pe[m] /index/
RUN python3 -m venv /opt/proofmill \
 && if [ -f /index/certificates.pem ]; then export PIP_CERT=/index/certificates.pem; fi \
 && PIP_CONFIG_FILE=/index/pip.conf /opt/proofmill/bin/pip install --no-cache-dir \
      "playwright>=1.66,<1.67" "uv>=0.13,<0.14"

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      ca-certificates chromium curl fonts-dejavu-core g++ gcc git libatomic1 make netbase procps \
      python3 python3-dev python3-venv tzdata \
 && rm -rf /var/lib/apt/lists/*
COPY --from=tools /opt/proofmill /opt/proofmill
# A tmpfs takes on the mode of the folder that it is mounted over.
RUN useradd --uid 1000 --home-dir /sandbox/home --no-create-home sandbox \
 && install -d -o sandbox -g sandbox /env \
 && install -d -m 1777 /sandbox
USER 1000:1000
