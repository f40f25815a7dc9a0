# The bundled `denoise`: AKDT for Gaussian noise of any sigma up to 50.
base: ../../base/bundled_training.yml
name: bundled_denoise
scale: 1
datasets:
  train:
    type: GaussianNoiseDataset
    sigma_range: [0, 50]
    clean_share: 0.04
    grey_share: 0.04
    iters: [4200, 800]
    gt_sizes: [48, 80]
    mini_batch_sizes: [8, 4]
  val: {type: GaussianNoiseDataset, sigma_test: 25}
network_g: {type: AKDT, preset: akdt_tiny}
train:
  total_iter: 5000
  optim_g: {lr: [5e-3, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [5000]}
