# Super-resolution x2, scored as the benchmarks are: on luma, without a border of 2 pixels.
scale: 2
val:
  metrics:
    psnr: {type: psnr, crop_border: 2, test_y_channel: true}
    ssim: {type: ssim, crop_border: 2, test_y_channel: true}
