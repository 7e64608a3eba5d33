#!/bin/sh
# A mapper for Hadoop streaming; see docs/clusters.md. Its argument is the host of `leveret spanning-tree`.
set -eu
leveret vw --span_server "$1" \
    --total "$mapreduce_job_maps" --node "$mapreduce_task_partition" \
    --unique_id "$(printf %s "$mapreduce_job_id" | cksum | cut -d ' ' -f 1)" \
    --loss_function logistic -b 24 --bfgs --l2 1 --passes 20 --holdout_off -f model.leveret

# Every node has the same model, so one of them stores it.
if [ "$mapreduce_task_partition" = 0 ] && [ -n "${mapreduce_output_fileoutputformat_outputdir:-}" ]; then
    hadoop fs -put -f model.leveret "$mapreduce_output_fileoutputformat_outputdir/model.leveret"
fi
