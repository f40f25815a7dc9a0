# Super-resolution x3, scored as the benchmarks are: on luma, without a border of 3 pixels.
scale: 3
val:
  metrics:
    psnr: {type: psnr, crop_border: 3, test_y_channel: true}
    ssim: {type: ssim, crop_border: 3, test_y_channel: true}
