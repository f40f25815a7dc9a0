# The first stage of the bundled `dejpeg`: ATD-U for JPEG files of any quality from 10 to 90.
base: ../../base/bundled_training.yml
name: bundled_dejpeg_stage1
scale: 1
datasets:
  train:
    type: JPEGDataset
    quality_factor: [10, 90]
    clean_share: 0.05
    grey_share: 0.2
    gt_size: 48
    batch_size_per_gpu: 6
  val: {type: JPEGDataset, quality_factor: 10}
network_g:
  type: ATDUNet
  preset: atd_u_tiny
  margin: 16  # A whole block of JPEG.
  embed_dim: 24
  depths: [1, 1, 1, 1]
  window_size: [4, 4, 4, 2]
train:
  total_iter: 4000
  optim_g: {lr: [6e-3, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [4000]}
  # Nearer a squared loss than L1, which gives the low qualities more weight.
  pixel_opt: {type: CharbonnierLoss, eps: 4e-4}
