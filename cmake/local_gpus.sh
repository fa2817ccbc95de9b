#!/bin/bash
# Prints the CUDA architectures for this machine's GPUs, as CUDAARCHS takes them. It prints an
# empty line if there is no GPU of compute capability 8.0 or later.

known=$("${CUDACXX:-nvcc}" --list-gpu-code 2>/dev/null)
for capability in $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
  grep -E '^[0-9]+\.[0-9]$' | tr -d .); do
  if ((capability < 80)); then
    echo "Leaving out a GPU of compute capability ${capability%?}.${capability: -1}: Plait needs 8.0." >&2
  elif ((capability == 90)); then
    echo 90a-real
  elif ((capability < 90)) || grep -qx "sm_$capability" <<<"$known"; then
    echo "$capability-real"
  else
    echo 90-virtual # the card is newer than nvcc, so the driver compiles this PTX for it
  fi
done | sort -u | paste -sd ';'
