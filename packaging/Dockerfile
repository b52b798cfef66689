# The image that holds only curfew, for COPY --from. Its context is dist/.
FROM scratch
ARG ARCH
COPY curfew-linux-${ARCH} /curfew
ENTRYPOINT ["/curfew", "--"]
