# The bundled `denoise`, on photographs with real noise.
base: denoise.yml
name: bundled_denoise_real
datasets:
  test_15: ~
  test_25: ~
  test_50: ~
  test_CC15: {name: CC15, type: PairedDataset, dataroot_gt: datasets/CC15/gt, dataroot_lq: datasets/CC15/noisy}
  test_SIDD: {name: SIDD, type: PairedDataset, dataroot_gt: datasets/SIDD_crops/gt, dataroot_lq: datasets/SIDD_crops/noisy}
