# The bundled `photo-x4`. This last stage sharpens edges and textures with LPIPS.
base: photo_x4_stage1.yml
name: bundled_photo_x4
manual_seed: 4
datasets:
  train: {gt_size: 96, batch_size_per_gpu: 4}
path:
  pretrain_network_g: experiments/bundled_photo_x4_stage3/models/net_g_latest.pth
train:
  total_iter: 2500
  warmup_iter: 50
  use_bf16: true
  optim_g: {lr: [1.5e-3, 2.5e-4]}
  scheduler: {periods: [2500], eta_min: 5e-5}
  pixel_opt: {type: RMSELoss}
  losses:
    - {type: LPIPSLoss, loss_weight: 0.3, bf16: true}
val:
  val_freq: 2500
