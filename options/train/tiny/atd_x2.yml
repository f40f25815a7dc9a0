# A tiny ATD that learns x2 super-resolution in a few minutes on a CPU.
base: ../../base/small_training.yml
name: tiny_atd_x2
scale: 2
datasets:
  train: {type: BicubicDataset, gt_size: 64, batch_size_per_gpu: 8}
network_g: {type: ATD, preset: atd_tiny, upscale: 2}
train:
  total_iter: 1500
  scheduler: {type: CosineAnnealingRestartLR, periods: [1500]}
