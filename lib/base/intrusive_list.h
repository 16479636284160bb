// A doubly linked list whose links live in its elements, so that it never allocates.
//
// An element derives from ListNode<Tag> once for each list it can be on at the same time. The list
// owns nothing. An element unlinks itself when destroyed, and a list lets go of its elements.

#ifndef SKUA_BASE_INTRUSIVE_LIST_H_
#define SKUA_BASE_INTRUSIVE_LIST_H_

#include <cassert>
#include <cstddef>

namespace skua::base {

template <typename Tag>
class ListNode {
 public:
  ListNode() = default;
  ListNode(const ListNode&) = delete;
  ListNode& operator=(const ListNode&) = delete;
  ~ListNode() { Unlink(); }

 private:
  template <typename, typename>
  friend class List;

  void Unlink() {
    if (next_ == nullptr) return;
    next_->previous_ = previous_;
    previous_->next_ = next_;
    next_ = nullptr;
  }

  ListNode* next_ = nullptr;
  ListNode* previous_ = nullptr;
};

template <typename T, typename Tag = T>
class List {
  using Node = ListNode<Tag>;

 public:
  // Survives the removal of the element it stands on, and of no other.
  class Iterator {
   public:
    explicit Iterator(Node* node) : node_(node), next_(node->next_) {}
    T& operator*() const { return static_cast<T&>(*node_); }
    Iterator& operator++() { return *this = Iterator(next_); }
    bool operator==(const Iterator& other) const { return node_ == other.node_; }

   private:
    Node* node_;
    Node* next_;
  };

  List() { head_.next_ = head_.previous_ = &head_; }
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() {
    while (!empty()) head_.next_->Unlink();
  }

  bool empty() const { return head_.next_ == &head_; }
  Iterator begin() const { return Iterator(head_.next_); }
  Iterator end() const { return Iterator(head_.next_->previous_); }

  // These return null at the ends of the list.
  T* front() const { return Element(head_.next_); }
  T* back() const { return Element(head_.previous_); }
  T* After(const T& element) const { return Element(static_cast<const Node&>(element).next_); }

  // Walks the list.
  size_t Count() const {
    size_t count = 0;
    for (const Node* node = head_.next_; node != &head_; node = node->next_) ++count;
    return count;
  }

  void PushBack(T& element) { Link(element, head_); }
  void PushFront(T& element) { Link(element, *head_.next_); }

  // Does nothing if `element` is on a list of this tag already.
  void Add(T& element) {
    if (!IsLinked(element)) PushBack(element);
  }

  T* PopFront() {
    T* element = front();
    if (element != nullptr) Remove(*element);
    return element;
  }

  // Moves every element of `other` to the back of this list.
  void Splice(List& other) {
    if (other.empty()) return;
    other.head_.next_->previous_ = head_.previous_;
    head_.previous_->next_ = other.head_.next_;
    other.head_.previous_->next_ = &head_;
    head_.previous_ = other.head_.previous_;
    other.head_.next_ = other.head_.previous_ = &other.head_;
  }

  // Whether `element` is on any list of this tag.
  static bool IsLinked(const T& element) {
    return static_cast<const Node&>(element).next_ != nullptr;
  }

  // Does nothing if `element` is on no list.
  static void Remove(T& element) { static_cast<Node&>(element).Unlink(); }

 private:
  T* Element(Node* node) const { return node == &head_ ? nullptr : static_cast<T*>(node); }

  static void Link(Node& node, Node& before) {
    assert(node.next_ == nullptr);
    Node* previous = before.previous_;
    node.next_ = &before;
    node.previous_ = previous;
    previous->next_ = &node;
    before.previous_ = &node;
  }

  Node head_;
};

}  // namespace skua::base

#endif  // SKUA_BASE_INTRUSIVE_LIST_H_
