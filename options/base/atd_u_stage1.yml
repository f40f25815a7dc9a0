# ATD-U's first stage: ImageNet, with small windows. The paper names no optimiser or loss, so they are ATD's.
base: atd_training.yml
scale: 1
datasets:
  train:
    name: ImageNet
    dataroot_gt: datasets/ImageNet/gt.lmdb
    gt_size: 128
    batch_size_per_gpu: 1
network_g:
  type: ATDUNet
  preset: atd_u
  window_size: [8, 8, 8, 8]
train:
  total_iter: 2000000
  scheduler:
    type: MultiStepLR
    milestones: [400000, 800000, 1200000, 1600000, 1800000, 1900000]
    gamma: 0.5
val:
  metrics:
    psnr: {type: psnr, crop_border: 0}
