# A tiny AKDT that learns to remove Gaussian noise of sigma 25 in a few minutes on a CPU.
base: ../../base/small_training.yml
name: tiny_akdt
scale: 1
datasets:
  train: {type: GaussianNoiseDataset, sigma_range: 25, gt_size: 48, batch_size_per_gpu: 4}
network_g: {type: AKDT, preset: akdt_tiny}
train:
  total_iter: 1000
  scheduler: {type: CosineAnnealingRestartLR, periods: [1000]}
