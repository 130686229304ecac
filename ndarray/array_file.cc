#include "ndarray/array_file.h"

#include "base/file.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "array files are little-endian");

namespace plait {
namespace {

constexpr uint64_t kListMagic = 0x112;
// The first word of a record. Any other value is the rank, in the oldest layout.
constexpr uint32_t kLayoutV1 = 0xF993FAC8;
constexpr uint32_t kLayoutV2 = 0xF993FAC9;
constexpr uint32_t kLayoutV3 = 0xF993FACA;
constexpr int32_t kDenseStorage = 0;
constexpr int64_t kHighestRank = 64;

template <typename T>
void Put(AtomicFile& file, T value) {
  file.Write(&value, sizeof(value));
}

// Only V3 can hold rank 0. The rest is V2, which MXNet reads in its default mode.
void PutArray(AtomicFile& file, const NDArray& array) {
  array.Read([&](const Tensor& tensor) {
    Put(file, tensor.shape.rank() == 0 ? kLayoutV3 : kLayoutV2);
    Put(file, kDenseStorage);
    Put<int32_t>(file, tensor.shape.rank());
    for (const int64_t extent : tensor.shape) Put(file, extent);
    Put<int32_t>(file, Device::kCpu);
    Put<int32_t>(file, 0);
    Put(file, static_cast<int32_t>(tensor.dtype));
    file.Write(tensor.address, tensor.nbytes());
  });
}

/// Checks every count against the bytes that are left, before anything is allocated for it.
class Reader {
 public:
  explicit Reader(std::istream& stream)
      : stream_(stream), size_(stream.seekg(0, std::ios::end).tellg()) {
    stream_.seekg(0);
  }

  ArrayList ReadList() {
    PLAIT_CHECK(size_ >= 0, "it is not a regular file");
    PLAIT_CHECK(size_ > 0, "the file is empty");
    PLAIT_CHECK(Get<uint64_t>() == kListMagic, "it is not an MXNet array file");
    Get<uint64_t>();  // Reserved.

    ArrayList list;
    const auto count = Get<uint64_t>();
    Need(count, sizeof(uint32_t));
    for (uint64_t i = 0; i < count; ++i) {
      place_ = StrCat("array ", i + 1, " of ", count);
      list.arrays.push_back(ReadArray());
    }
    place_ = "the names";
    const auto names = Get<uint64_t>();
    PLAIT_CHECK(names == 0 || names == count, "there are ", names, " names for ", count, " arrays");
    for (uint64_t i = 0; i < names; ++i) {
      const auto length = Get<uint64_t>();
      Need(length, 1);
      Get(list.names.emplace_back(length, '\0').data(), static_cast<int64_t>(length));
    }
    return list;
  }

  std::string Place() const { return StrCat(place_, ", byte ", offset_); }

 private:
  NDArray ReadArray() {
    const auto layout = Get<uint32_t>();
    if (layout == kLayoutV2 || layout == kLayoutV3) {
      const auto storage = Get<int32_t>();
      PLAIT_CHECK(storage <= kDenseStorage, "storage type ", storage,
                  " is not supported; Plait reads dense arrays only");
    }
    const bool oldest = layout < kLayoutV1 || layout > kLayoutV3;
    const int64_t rank = oldest ? int64_t{layout} : Get<int32_t>();
    PLAIT_CHECK(rank >= -1 && rank <= kHighestRank, "the rank ", rank, " is impossible");
    Shape shape;
    for (int axis = 0; axis < rank; ++axis)
      shape.push_back(oldest ? Get<uint32_t>() : Get<int64_t>());
    if (layout == kLayoutV3 ? rank < 0 || !shape.known() : rank <= 0) return {};

    Get<uint64_t>();  // The device that it was saved from.
    const auto code = Get<int32_t>();
    const DType dtype = DTypeFromCode(code).value_or(DType::kUnknown);
    PLAIT_CHECK(dtype != DType::kUnknown, "the dtype code ", code, " is not supported");
    Need(CountBytes(shape, dtype), 1);
    NDArray array = NDArray::Empty(shape, dtype);
    const Tensor tensor = array.tensor();
    Get(tensor.address, tensor.nbytes());
    for (int64_t i = 0; dtype == DType::kBool && i < shape.size(); ++i) {
      tensor.data<uint8_t>()[i] = tensor.data<uint8_t>()[i] != 0 ? 1 : 0;
    }
    return array;
  }

  void Need(uint64_t count, uint64_t bytes_each) const {
    const auto left = static_cast<uint64_t>(size_ - offset_);
    PLAIT_CHECK(count <= left / bytes_each,
                "the file is cut off or damaged: it declares more than the ", left,
                " bytes that are left");
  }

  void Get(void* to, int64_t bytes) {
    Need(bytes, 1);
    PLAIT_CHECK(stream_.read(static_cast<char*>(to), bytes), "reading failed");
    offset_ += bytes;
  }

  template <typename T>
  T Get() {
    T value;
    Get(&value, sizeof(value));
    return value;
  }

  std::istream& stream_;
  const int64_t size_;
  int64_t offset_ = 0;
  std::string place_ = "the header";
};

}  // namespace

void SaveArrays(const std::string& path, const ArrayList& list) {
  PLAIT_CHECK(list.names.empty() || list.names.size() == list.arrays.size(), "there are ",
              list.names.size(), " names for ", list.arrays.size(), " arrays");
  AtomicFile file(path);
  Put(file, kListMagic);
  Put<uint64_t>(file, 0);
  Put<uint64_t>(file, list.arrays.size());
  for (const NDArray& array : list.arrays) PutArray(file, array);
  Put<uint64_t>(file, list.names.size());
  for (const std::string& name : list.names) {
    Put<uint64_t>(file, name.size());
    file.Write(name);
  }
  file.Commit();
}

ArrayList LoadArrays(const std::string& path) {
  std::ifstream file = OpenToRead(path);
  return LoadArrays(file, "'" + path + "'");
}

ArrayList LoadArrays(std::istream& stream, const std::string& source) {
  Reader reader(stream);
  try {
    return reader.ReadList();
  } catch (const Error& error) {
    Fail("cannot load ", source, " (", reader.Place(), "): ", error.what());
  }
}

}  // namespace plait
