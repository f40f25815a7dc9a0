# What the demo's two runs share.
model_type: RestorationModel
num_gpu: 1  # Or the CPU, where there is no GPU.
manual_seed: 0
datasets:
  train: {name: photos, dataroot_gt: datasets/demo/train}
network_g:
  init: identity
train:
  total_iter: 400
  warmup_iter: 20
  optim_g: {type: MUON, lr: [3e-3, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [400]}
  pixel_opt: {type: L1Loss}
