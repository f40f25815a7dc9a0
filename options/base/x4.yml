# Super-resolution x4, scored as the benchmarks are: on luma, without a border of 4 pixels.
scale: 4
val:
  metrics:
    psnr: {type: psnr, crop_border: 4, test_y_channel: true}
    ssim: {type: ssim, crop_border: 4, test_y_channel: true}
