# Adds the image that `omni-pack image` wrote to a serving image.
ARG OPERATORS=registry.example.com/omni:1.2.0
ARG BASE=registry.example.com/inference:1.0

FROM ${OPERATORS} AS operators

FROM ${BASE}
# The same path on both sides, because the vendor's `set_env.bash` names it.
COPY --from=operators /opt/omni-pack /opt/omni-pack
ENV ASCEND_CUSTOM_OPP_PATH=/opt/omni-pack/vendors/omni${ASCEND_CUSTOM_OPP_PATH:+:$ASCEND_CUSTOM_OPP_PATH}
ENV LD_LIBRARY_PATH=/opt/omni-pack/vendors/omni/op_api/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
