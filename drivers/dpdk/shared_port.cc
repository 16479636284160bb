#include "dpdk/shared_port.h"

#include <algorithm>
#include <utility>

namespace skua::dpdk {

std::vector<Seat> SharedPort::Takers() const {
  std::vector<Seat> takers(seats_.size());
  for (size_t index = 0; index < takers.size(); ++index) {
    for (size_t step = 0; step < seats_.size() && takers[index] == Seat::kNobody; ++step) {
      takers[index] = seats_[(index + step) % seats_.size()];
    }
  }
  return takers;
}

void SharedPort::Announce() {
  const std::vector<Seat> takers = Takers();
  device_.demux().Share(port_, takers);
  if (takers.size() == 1) return;
  if (reservations_.empty()) return device_.NoteShards(port_, {}, false);
  for (Reservation& reservation : reservations_) {
    const bool spread = device_.Spread(reservation.host, port_, takers);
    if (std::exchange(reservation.spread, spread) && !spread) {
      device_.Redirect(reservation.host, port_, reservation.seats.front());
    }
  }
  device_.NoteShards(port_, takers, std::ranges::all_of(reservations_, &Reservation::spread));
}

void SharedPort::Join(size_t index, Seat seat) {
  const std::lock_guard lock(mutex_);
  seats_[index] = seat;
  Announce();
}

void SharedPort::Leave(Seat seat) {
  const std::lock_guard lock(mutex_);
  std::ranges::replace(seats_, seat, Seat::kNobody);
  Announce();
}

absl::Status SharedPort::Reserve(const base::IpHost& host, Seat seat, KernelPorts* kernel) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(reservations_, host, &Reservation::host);
  if (known != reservations_.end()) {
    absl::Status status =
        kernel != nullptr ? kernel->OpenCopy(host, port_, known->socket) : absl::OkStatus();
    if (status.ok()) known->seats.push_back(seat);
    return status;
  }
  Reservation reservation = {.host = host, .seats = {seat}};
  if (kernel != nullptr) {
    absl::StatusOr<Descriptor> socket = kernel->Bind(host, port_);
    if (!socket.ok()) return socket.status();
    reservation.socket = *std::move(socket);
    if (absl::Status opened = kernel->OpenCopy(host, port_, reservation.socket); !opened.ok()) {
      return opened;
    }
  }
  absl::Status status = device_.Reserve(host, port_, seat);
  if (!status.ok()) return status;
  reservations_.push_back(std::move(reservation));
  Announce();
  return absl::OkStatus();
}

void SharedPort::Unreserve(const base::IpHost& host, Seat seat) {
  const std::lock_guard lock(mutex_);
  const auto reservation = std::ranges::find(reservations_, host, &Reservation::host);
  const bool had_the_frames = reservation->seats.front() == seat;
  std::erase(reservation->seats, seat);
  if (reservation->seats.empty()) {
    device_.Unreserve(host, port_);
    reservations_.erase(reservation);
  } else if (had_the_frames && !reservation->spread) {
    device_.Redirect(host, port_, reservation->seats.front());
  }
}

}  // namespace skua::dpdk
