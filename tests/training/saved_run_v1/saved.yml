name: saved
model_type: RestorationModel
scale: 2
num_gpu: 0
manual_seed: 3
datasets:
  train:
    type: BicubicDataset
    dataroot_gt: train
    gt_size: 16
    batch_size_per_gpu: 4
    iters:
    - 3
    - 5
    gt_sizes:
    - 8
    - 16
    mini_batch_sizes:
    - 4
    - 3
  val:
    name: held
    type: BicubicDataset
    dataroot_gt: val
network_g:
  type: ATD
  upscale: 2
  embed_dim: 4
  depths:
  - 1
  num_heads:
  - 1
  window_size: 4
  num_tokens: 4
  reducted_dim: 2
  convffn_kernel_size: 3
  upsampler: pixelshuffledirect
train:
  total_iter: 8
  ema_decay: 0.8
  optim_g:
    type: AdamW
    lr: 0.002
  scheduler:
    type: MultiStepLR
    milestones:
    - 5
    gamma: 0.5
  warmup_iter: 3
  pixel_opt:
    type: CharbonnierLoss
    eps: 0.0001
  mixing_augs:
    mixup: true
    use_identity: true
  use_grad_clip: true
val:
  val_freq: 2
  metrics:
    psnr:
      type: psnr
      crop_border: 2
      test_y_channel: true
logger:
  print_freq: 1
  save_checkpoint_freq: 4
  use_tb_logger: false
dist_params:
  timeout: 120
