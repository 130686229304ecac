#include "base/file_kind.h"

#include <algorithm>

namespace plait {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

struct Signature {
  std::string_view start;
  std::string_view description;
};

constexpr std::string_view kPickle = "a Python pickle, such as a .states file";
constexpr std::string_view kWideText = "UTF-16 or UTF-32 text, where MXNet's JSON is UTF-8";

constexpr Signature kBinaries[] = {
    {"\x12\x01\0\0\0\0\0\0"sv, "an array file, such as PREFIX-0000.params"},
    {"\x0A\x23\xD7\xCE", "a RecordIO file"},
    {"\x89PLAIT\r\n", "a Plait state file: optimizer states, or the checkpoint of a whole run"},
    {"PK\x03\x04", "a zip archive, such as a model archive or a PyTorch or .npz file"},
    {"\x1F\x8B", "a gzip archive, which must be unpacked first"},
    {"DJL@", "a parameter file of the Deep Java Library"},
    {"\x89HDF", "an HDF5 file, such as a Keras model"},
    {"\x93NUMPY", "a NumPy .npy file"},
    {"\x89PNG", "a PNG image"},
    {"\xFF\xD8\xFF", "a JPEG image"},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"\xFF\xFE", kWideText},
    {"\xFE\xFF", kWideText},
    {"{\0"sv, kWideText},
    {"\0{"sv, kWideText},
};

constexpr Signature kTexts[] = {
    {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
    {"<", "an HTML or XML page, perhaps from a failed download"},
    {"{", "JSON text, such as PREFIX-symbol.json"},
};

template <size_t kCount>
std::string_view Match(const Signature (&signatures)[kCount], std::string_view bytes) {
  for (const auto& [start, description] : signatures) {
    if (bytes.substr(0, start.size()) == start) return description;
  }
  return {};
}

}  // namespace

std::string_view RecognizeFile(std::string_view start) {
  if (const std::string_view binary = Match(kBinaries, start); !binary.empty()) return binary;
  constexpr std::string_view kMarkAndSpace = "\xEF\xBB\xBF \t\r\n";
  start.remove_prefix(std::min(start.find_first_not_of(kMarkAndSpace), start.size()));
  return Match(kTexts, start);
}

}  // namespace plait
