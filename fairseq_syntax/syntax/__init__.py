"""Text, trees and their files. Nothing here imports torch."""
