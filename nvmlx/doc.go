// Package nvmlx reads NVIDIA hardware through NVML and sysfs. It only ever asks; it changes nothing on a card.
//
// NVML can hang, crash and print, and cannot be unloaded, so a Reader belongs in a process of its own.
package nvmlx
