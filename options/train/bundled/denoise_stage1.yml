# The first stage of the bundled `denoise`: AKDT for Gaussian noise of any sigma up to 50.
base: ../../base/bundled_training.yml
name: bundled_denoise_stage1
scale: 1
datasets:
  train:
    type: GaussianNoiseDataset
    sigma_range: [0, 50]
    clean_share: 0.04
    grey_share: 0.04
    iters: [5200, 800]
    gt_sizes: [48, 80]
    mini_batch_sizes: [8, 4]
  val: {type: GaussianNoiseDataset, sigma_test: 25}
network_g:
  type: AKDT
  preset: akdt_tiny
  local_dilations: [1, 2]  # Half the paper's rates: the dilated convolutions are most of a step's time.
  global_dilations: [4]
  margin: 16
train:
  total_iter: 6000
  optim_g: {lr: [5e-3, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [6000]}
