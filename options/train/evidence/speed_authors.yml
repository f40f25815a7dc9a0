# Time to quality: a small ATD with its authors' optimiser. Stock BasicSR reads this file too, so it has no base.
name: evidence_speed_authors
model_type: RestorationModel
scale: 2
num_gpu: 0
manual_seed: 0
datasets:
  train:
    name: CID22
    type: PairedImageDataset
    dataroot_gt: datasets/CID22_x2/gt
    dataroot_lq: datasets/CID22_x2/lq
    io_backend: {type: disk}
    gt_size: 64
    use_hflip: true
    use_rot: true
    batch_size_per_gpu: 8
    num_worker_per_gpu: 0
  val:
    name: Set14
    type: PairedImageDataset
    dataroot_gt: datasets/Set14_x2/gt
    dataroot_lq: datasets/Set14_x2/lq
    io_backend: {type: disk}
network_g: {type: ATD, preset: atd_tiny, edition: cvpr, category_size: 64, upscale: 2}
path: {}
train:
  total_iter: 700
  warmup_iter: 20
  ema_decay: 0.98  # The authors' 0.999 would still hold the random start.
  optim_g: {type: Adam, lr: !!float 1e-3, betas: [0.9, 0.9]}  # AdamW without decay, which BasicSR lacks.
  scheduler: {type: CosineAnnealingRestartLR, periods: [700], eta_min: !!float 1e-6}
  pixel_opt: {type: L1Loss}
val:
  val_freq: 100000  # Only at the end.
  save_img: false
  metrics:
    psnr: {type: calculate_psnr, crop_border: 2, test_y_channel: true}
logger: {print_freq: 10, save_checkpoint_freq: 100000, use_tb_logger: false}
